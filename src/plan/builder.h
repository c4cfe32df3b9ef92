/* What the planner's steps share. planner.c lists them in order. */
#pragma once

#include <sys/stat.h>

#include "planner/planner.h"

/* A --ro, --rw or --tmpfs, resolved. */
struct resolved_rule {
    const struct path_rule *rule;
    const char *path; /* on the host; NULL for a tmpfs */
    const char *dest;
};

struct planner {
    struct arena *arena;
    const struct spec *spec;
    struct plan *plan;
    struct error *error;
    const char *git_top; /* the nearest folder at or above the workspace that has a .git, or NULL */
    string_list writable; /* host folders that a sandbox can write to: the workspace, each --rw */
    LIST(struct resolved_rule) rules;
    mount_list guards; /* order_mounts merges them into the plan */
};

/* mounts.c */

/* Mounts may be added in any order. Deeper ones go on top, and on a tie the later one. */
struct mount *add_mount(struct planner *planner, enum mount_kind kind, const char *dest,
                        const char *origin);
struct mount *add_bind(struct planner *planner, const char *source, const char *dest,
                       unsigned flags, const char *origin);

/* For a folder (S_IFDIR) or file (S_IFREG) of the system's, at its own place. It mounts faster. */
void add_system_bind(struct planner *planner, const char *path, mode_t type, unsigned flags,
                     const char *origin);

/* A writable tmpfs of the size and kind that the spec asks for. */
struct mount *add_scratch(struct planner *planner, const char *dest, const char *origin);

/* A generated, read-only file. It costs no mount if it lies on the root, as /etc does. */
void add_file(struct planner *planner, const char *dest, const char *text, const char *origin);

/* Where a host path, without links in it, can be seen inside; or NULL. */
const char *seen_at(const struct planner *planner, const char *path);
const char *seen_through(const struct planner *planner, const struct mount *mount,
                         const char *path);

/* The bind or other file system that holds a path inside, whatever guards lie on it; or NULL. */
const struct mount *backing_of(const struct planner *planner, const char *dest);

enum { MAX_MOUNTS = 20000 };

bool order_mounts(struct planner *planner);

/* resolve.c */

/* Whether a sandbox could have written to this host path. */
bool is_tainted(const struct planner *planner, const char *path);

/*
 * An absolute host path without links, or NULL with the planner's error set (its code is ENOENT if
 * nothing is there). A link in a writable place is followed only if it stays within that place:
 * an earlier run may have planted it. A relative path is taken from the current directory.
 */
const char *resolve(struct planner *planner, const char *path, struct stat *status);

/* The same, but no link in a writable place is followed. `links` (or NULL) gets the other links. */
const char *resolve_strictly(struct planner *planner, const char *path, struct stat *status,
                             string_list *links);

/* Follows every link, as far as the path exists. `links` (or NULL) gets them. */
const char *resolve_loosely(struct planner *planner, const char *path, string_list *links);

/*
 * guards.c. Each takes a host path with no link in its directory part, and acts wherever that path
 * can be seen inside. The folders above it are pinned, so it cannot be renamed away. A --ro or --rw
 * that names the very path wins over a guard, at its own destination alone.
 */

void guard_freeze(struct planner *planner, const char *path, const char *origin);
void guard_pin(struct planner *planner, const char *path, const char *origin);

/* `rule` is the --hide that asks, or NULL. False if the path stays visible or never was. */
bool guard_hide(struct planner *planner, const char *path, const struct path_rule *rule,
                const char *origin);

/* caller.c: the name of the user inside. */
const char *user_inside(const struct plan *plan);

/* The steps. */

bool plan_caller(struct planner *planner);
bool plan_workspace(struct planner *planner);
bool plan_identity(struct planner *planner);
bool plan_rules(struct planner *planner);
bool plan_system(struct planner *planner);
bool plan_etc(struct planner *planner);
bool plan_environment(struct planner *planner);
bool plan_home(struct planner *planner);
bool plan_toolchains(struct planner *planner);
bool plan_network(struct planner *planner);
bool plan_user_mounts(struct planner *planner);
bool plan_git(struct planner *planner);
bool plan_secrets(struct planner *planner);
bool plan_own_files(struct planner *planner);
bool plan_user_environment(struct planner *planner);
bool plan_command(struct planner *planner);
