/* The value of a --credential: how it is written, and which requests it lets the key go in. */
#pragma once

#include "plan/keys.h"
#include "proxy/host.h"

/* Letters, digits and '_', and no digit first. */
bool is_variable_name(struct span name);

/* Whether $NAME may have been typed for NAME. A token such as ghp_... is a valid name too. */
bool looks_like_key(struct span name);

/* NAME@HOST[:PORT][/PATH][,METHOD...]. The error does not repeat the text. */
bool grant_parse(struct grant *grant, struct arena *arena, const char *text, struct error *error);

/* What grant_parse reads back. */
const char *grant_text(struct arena *arena, const struct grant *grant);

/* Whether a connection to `target` reaches the server that a key for `listed` is meant for. */
bool is_server_of(const struct endpoint *listed, const struct endpoint *target);

/* Whether no server would take the path for one outside the prefixes that it has. */
bool path_is_direct(struct span path);

/* `path` is without its query. */
bool grant_permits(const struct grant *grant, struct span method, struct span path);
