/* The sandbox's tree of mounts, built by descriptor on an empty tmpfs. */
#pragma once

#include "sandbox/sandbox.h"

/* For a sandbox that stands, `{.top = ROOT, .base = ROOT, .arena = ...}` takes further guards. */
struct root {
    int base;         /* the tmpfs that everything starts from */
    int top;          /* the same, unless something was mounted over "/" itself */
    unsigned covered; /* how many times that was done */
    bool has_aliases; /* a mount was made through a link, so the plan no longer says where */
    bool is_prepared; /* `base` is no tmpfs, but a read-only folder: see store/root.h */
    bool lacks_stash; /* whatever lies in its place so far is an image's */
    struct arena *arena;
    const struct plan *plan; /* only while it is being built */
    struct sandbox *handles; /* takes /proc and the scratch mounts */
    LIST(int) to_seal;       /* read-only tmpfs mounts, which first get their mount points */
};

bool root_create(struct root *root, const struct launch *launch, struct sandbox *handles,
                 struct arena *arena, struct error *error);

/* Makes what MOUNT_HIDE and MOUNT_PIN need, which cannot be done once the root is read-only. */
bool root_prepare_for_guards(struct root *root, struct error *error);

/* Shows the sandbox's own cgroup v2 leaf, read-only, so that runtimes can size themselves. */
void root_show_cgroup(const struct root *root);

bool root_apply(struct root *root, const struct mount *mount, struct error *error);

/* Makes it this namespace's root, and lets go of the host's. */
bool root_enter(struct root *root, struct error *error);
