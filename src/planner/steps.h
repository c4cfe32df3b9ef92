/* The steps of planning. planner.c puts them in order. */
#pragma once

#include "plan/builder.h"

bool plan_caller(struct planner *planner);
bool plan_workspace(struct planner *planner);
bool plan_identity(struct planner *planner);
bool plan_nesting(struct planner *planner);
bool plan_runtime(struct planner *planner);
bool plan_movable_guards(struct planner *planner);
bool plan_rules(struct planner *planner);
bool plan_system(struct planner *planner);
bool plan_etc(struct planner *planner);
bool plan_environment(struct planner *planner);
bool plan_home(struct planner *planner);
bool plan_toolchains(struct planner *planner);
bool plan_cache(struct planner *planner);
bool plan_gpu(struct planner *planner);
bool plan_shell_files(struct planner *planner);
bool plan_network(struct planner *planner);
bool plan_user_mounts(struct planner *planner);
bool plan_given_files(struct planner *planner);
bool plan_venvs(struct planner *planner);
bool plan_own_files(struct planner *planner);
bool plan_command(struct planner *planner);
bool plan_services(struct planner *planner);
bool plan_spellings(struct planner *planner);
bool plan_accounts(struct planner *planner);
bool plan_user_environment(struct planner *planner);
bool plan_key_guards(struct planner *planner);
bool plan_missing_indexes(struct planner *planner);
bool plan_draft(struct planner *planner);

/* Where a host path is shown unless the user says otherwise: one in the workspace moves with it. */
const char *usual_dest(const struct planner *planner, const char *path);

/* No link is followed to a mount point, so one in the home must go by the home's real name. */
const char *in_real_home(const struct planner *planner, const char *dest);

/* The name of the user inside. */
const char *user_inside(const struct plan *plan);

/* Where the host has a file of the system's, such as /usr. A link at its end is not followed. */
const char *system_path(const struct planner *planner, const char *path);

/* Shows a folder (S_IFDIR) or file (S_IFREG) that lies at `source` with no link on the way. */
void add_system_bind(struct planner *planner, const char *source, const char *dest, mode_t type,
                     unsigned flags, struct origin origin);

/* Shows hutch itself at `dest`. Gives the words that start it there, or none if it is gone. */
string_list add_own_program(struct planner *planner, const char *dest, unsigned flags,
                            struct origin origin);
