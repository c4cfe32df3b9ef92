/* The flags that set something, in any order: namespaces, identity, environment, lockdown. */
#pragma once

#include "bwrap/flags.h"

bool flag_turn_on(const struct use *use, struct error *error);
bool flag_word(const struct use *use, struct error *error);
bool flag_action(const struct use *use, struct error *error);
bool flag_argv0(const struct use *use, struct error *error);
bool flag_unshare_one(const struct use *use, struct error *error);
bool flag_unshare_all(const struct use *use, struct error *error);
bool flag_share_network(const struct use *use, struct error *error);
bool flag_id(const struct use *use, struct error *error);
bool flag_clear_variables(const struct use *use, struct error *error);
bool flag_variable(const struct use *use, struct error *error);
bool flag_unset_variable(const struct use *use, struct error *error);
bool flag_only_filter(const struct use *use, struct error *error);
bool flag_more_filter(const struct use *use, struct error *error);
bool flag_drop_capability(const struct use *use, struct error *error);
bool flag_descriptor(const struct use *use, struct error *error);
