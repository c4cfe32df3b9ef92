/* How each kind of option reads its value into the spec. */
#pragma once

#include "spec/options.h"

/* "none" gives a limit this value where 0 stands for "not set". */
#define UNLIMITED UINT64_MAX

bool set_switch(const struct assignment *to, struct error *error);
bool set_choice(const struct assignment *to, struct error *error);
bool set_text(const struct assignment *to, struct error *error);
bool set_path(const struct assignment *to, struct error *error);
bool set_count(const struct assignment *to, struct error *error);
bool set_size(const struct assignment *to, struct error *error);
bool set_time(const struct assignment *to, struct error *error);
bool set_cpus(const struct assignment *to, struct error *error);
bool set_memory(const struct assignment *to, struct error *error);
bool set_max_output(const struct assignment *to, struct error *error);
bool set_user(const struct assignment *to, struct error *error);
bool set_workspace(const struct assignment *to, struct error *error);

bool add_profile(const struct assignment *to, struct error *error);
bool add_path_rule(const struct assignment *to, struct error *error);
bool add_text(const struct assignment *to, struct error *error);
bool add_variable(const struct assignment *to, struct error *error);
bool add_publish(const struct assignment *to, struct error *error);
bool add_reach(const struct assignment *to, struct error *error);
bool add_allowed_syscall(const struct assignment *to, struct error *error);
bool add_denied_syscall(const struct assignment *to, struct error *error);
