/* The tools with which a plan is built. planner/planner.c lists the steps that use them. */
#pragma once

#include <sys/stat.h>

#include "plan/index.h"
#include "plan/plan.h"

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
    const char *planted_cwd; /* a link that a run may have made, by which the caller came here */
    LIST(struct resolved_rule) rules;
    string_list venvs;   /* folders in the workspace that may be virtualenvs; repeats do no harm */
    string_list bundles; /* the caller's own files of certificate authorities */
    rule_list indexes;   /* the package indexes that are folders of the host's */
    bool has_mirrors;    /* the caller's package indexes are passed on */
    mount_list guards;   /* order_mounts merges them into the plan */
    struct table index;
};

/* mounts.c. No lookup takes longer because the plan has many mounts. */

/*
 * Mounts may be added in any order. Deeper ones go on top, and on a tie the later one. The address
 * is good until the next one is added.
 */
struct mount *add_mount(struct planner *planner, enum mount_kind kind, const char *dest,
                        struct origin origin);
struct mount *add_bind(struct planner *planner, const char *source, const char *dest,
                       unsigned flags, struct origin origin);
struct mount *add_overlay(struct planner *planner, const char *lower, const char *dest,
                          unsigned flags, struct origin origin);

/* Adds a copy of another plan's mount, which must outlast this plan. */
void add_again(struct planner *planner, const struct mount *mount);

/* A writable tmpfs of the size and kind that the spec asks for. */
struct mount *add_scratch(struct planner *planner, const char *dest, struct origin origin);
uint64_t scratch_size(const struct spec *spec);

/* These two cost no mount, and are left out where the user mounts a folder of the host's. */
struct mount *add_file(struct planner *planner, const char *dest, const char *text,
                       struct origin origin);
struct mount *add_link(struct planner *planner, const char *dest, const char *target,
                       struct origin origin);

/* A generated file that is mounted, and so takes the place of one that is there. */
void add_data(struct planner *planner, const char *dest, const char *text, struct origin origin);

/* A place inside where a host path can be seen. `mount` is good until the next one is added. */
struct view {
    const struct mount *mount;
    const char *dest;
};
typedef LIST(struct view) view_list;

/* Every view of a host path without links, in the order in which the mounts were added. */
view_list views_of(const struct planner *planner, const char *path);

/* The first of those places, or NULL. */
const char *seen_at(const struct planner *planner, const char *path);

/* The bind or other file system that holds a path inside, whatever guards lie on it; or NULL. */
const struct mount *backing_of(const struct planner *planner, const char *dest);

/* order.c */

enum { MAX_MOUNTS = 20000 };

/* Merges the guards into the mounts, and sorts them. The lookups above do not work afterwards. */
bool order_mounts(struct planner *planner);

/* resolve.c */

/*
 * A host path is tainted if this sandbox can write to it, or one that is started here with no
 * options. A link also counts as tainted if any earlier run could have made it: see spec/links.h.
 */
void taint(struct planner *planner, const char *folder);
bool is_tainted(const struct planner *planner, const char *path);

/*
 * An absolute host path without links, or NULL with the planner's error set (its code is ENOENT if
 * nothing is there). A tainted link is followed only if it stays within its tainted folder, because
 * an earlier run may have planted it. A relative path is taken from the current directory.
 */
const char *resolve(struct planner *planner, const char *path, struct stat *status);

/* The same, but no tainted link is followed. `links` (or NULL) gets the other links. */
const char *resolve_strictly(struct planner *planner, const char *path, struct stat *status,
                             string_list *links);

/* Follows every link, as far as the path exists. `links` (or NULL) gets them. */
const char *resolve_loosely(struct planner *planner, const char *path, string_list *links);

/*
 * guards.c. Each takes a host path with no link in its directory part, and acts wherever that path
 * can be seen inside. The folders above it are pinned, so it cannot be renamed away. A --ro or --rw
 * that names the very path wins over a guard, at its own destination alone.
 */

void guard_freeze(struct planner *planner, const char *path, struct origin origin);
void guard_pin(struct planner *planner, const char *path, struct origin origin);

/* `rule` is the --hide that asks, or NULL. False if the path stays visible or never was. */
bool guard_hide(struct planner *planner, const char *path, const struct path_rule *rule,
                struct origin origin);

/* For a path inside that gets a read-only mount instead. Takes time for each guard there is. */
void guard_remove_freeze(struct planner *planner, const char *dest);

/* Whether a writable mount shows this host path, with no guard on it. */
bool is_writable_inside(const struct planner *planner, const char *path);
