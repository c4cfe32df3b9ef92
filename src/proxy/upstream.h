/* The caller's own proxy, as its environment describes it. */
#pragma once

#include "proxy/policy.h"

/* Reads https_proxy, http_proxy, all_proxy and no_proxy, or else their names in capitals. */
bool upstream_read(struct network_plan *network, char *const *env, struct arena *arena,
                   struct error *error);

/* Whether the target is to be reached without the caller's proxy. */
bool upstream_bypassed(const string_list *no_proxy, const struct endpoint *target);

/* The Proxy-Authorization line for a proxy's URL, with its CRLF, or "". */
const char *upstream_authorization(struct arena *arena, const char *url);
