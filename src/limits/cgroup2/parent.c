/*
 * Two rules of the kernel decide where a leaf can go. A cgroup that holds a process cannot give
 * controllers to its children, unless it is the root. And to start a process in another cgroup,
 * one must be allowed to write to the ancestor that it has in common with one's own.
 */
#include "limits/cgroup2/parent.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "limits/cgroup2/systemd.h"
#include "limits/leaf.h"

/* The child that takes a cgroup's processes, so that the cgroup itself can become a parent. */
#define CALLERS "callers"

enum { LONGEST_PROCESS_LIST = 32 * 1024 * 1024, MOVE_ROUNDS = 8, ENABLE_ATTEMPTS = 4 };

/* A cgroup's path is spelled as in /proc/self/cgroup, here and in the rest of this file. */
static const char *own_cgroup(struct arena *arena, struct error *error)
{
    char text[2 * PATH_MAX] = "\n";
    if (!read_setting(AT_FDCWD, "/proc/self/cgroup", text + 1, sizeof text - 1)) {
        fail_errno(error, "read /proc/self/cgroup");
        return NULL;
    }
    const char *line = strstr(text, "\n0::/");
    const char *path = line ? line + strlen("\n0::") : NULL;
    if (!path || starts_with(path, "/..")) {
        fail(error, "the caller's cgroup lies outside " CGROUP2_ROOT);
        return NULL;
    }
    return arena_strndup(arena, path, strcspn(path, "\n"));
}

static int open_cgroup(struct arena *arena, const char *path)
{
    return open(arena_printf(arena, CGROUP2_ROOT "%s", path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Whoever may move processes within a cgroup may also make children of it, and use them. */
static bool may_manage(int cgroup)
{
    return cgroup >= 0 && faccessat(cgroup, "cgroup.procs", W_OK, 0) == 0;
}

bool cgroup_offers(int cgroup, const char *controller)
{
    char given[128];
    if (!read_setting(cgroup, "cgroup.controllers", given, sizeof given))
        return false;
    if (has_word(given, controller))
        return true;
    scoped_fd above = openat(cgroup, "..", O_PATH | O_CLOEXEC);
    return may_manage(above) && cgroup_offers(above, controller);
}

static bool offers_any(const struct parent *parent, struct error *error)
{
    return cgroup_offers(parent->dir, "memory") || cgroup_offers(parent->dir, "pids") ||
           cgroup_offers(parent->dir, "cpu") ||
           fail(error, "the cgroup that the caller may divide has no controllers");
}

/* Takes a cgroup as the parent, if the caller may manage it. */
static bool try_cgroup(struct arena *arena, struct parent *parent, enum parent_kind kind,
                       const char *path)
{
    scoped_fd cgroup = open_cgroup(arena, path);
    if (!may_manage(cgroup))
        return false;
    parent->kind = kind;
    parent->dir = fd_take(&cgroup);
    return true;
}

/* Reads the bounds of `path` and of each ancestor that is not an ancestor of `kept` too. */
static bool read_callers_bounds(struct arena *arena, struct bounds *bounds, const char *path,
                                const char *kept, struct error *error)
{
    for (; !path_within(kept, path); path = path_parent(arena, path)) {
        scoped_fd cgroup = open_cgroup(arena, path);
        if (cgroup < 0)
            return fail_errno(error, "open the cgroup %s", path);
        if (!bounds_read(bounds, cgroup, error))
            return false;
    }
    return true;
}

/* systemd accepts a limit whose controller it lacks, and silently does not apply it. */
static bool scope_can_repeat_bounds(const struct parent *parent, struct error *error)
{
    for (enum bound bound = 0; bound < BOUND_COUNT; bound++) {
        const char *controller = bound_names[bound].controller;
        if (parent->bounds.most[bound] != UNLIMITED && !cgroup_offers(parent->dir, controller))
            return fail(error, "a scope would escape the caller's %s limit", controller);
    }
    return true;
}

static bool list_processes(struct arena *arena, int cgroup, string_list *pids)
{
    const char *text = read_file(arena, cgroup, "cgroup.procs", LONGEST_PROCESS_LIST, NULL);
    if (text)
        *pids = text_split(arena, text, "\n");
    return text != NULL;
}

static bool holds_us(struct arena *arena, int dir, const char *path)
{
    scoped_fd cgroup = openat(dir, path, O_PATH | O_CLOEXEC);
    string_list pids;
    return cgroup >= 0 && list_processes(arena, cgroup, &pids) &&
           list_has(&pids, arena_printf(arena, "%d", getpid()));
}

/* In a cgroup namespace "/" is wherever that began, and the mount may show something else. */
static bool check_root(struct arena *arena, struct parent *parent, struct error *error)
{
    if (!holds_us(arena, parent->dir, ".") && !holds_us(arena, parent->dir, CALLERS))
        return fail(error, CGROUP2_ROOT " was mounted in another cgroup namespace");
    /* Only the real root has no type. */
    if (faccessat(parent->dir, "cgroup.type", F_OK, 0) == 0)
        parent->kind = PARENT_OWN;
    return offers_any(parent, error);
}

bool parent_find(struct parent *parent, struct arena *arena, struct error *error)
{
    *parent = (struct parent){.dir = -1, .bounds = NO_BOUNDS};
    if (access(CGROUP2_ROOT "/cgroup.controllers", F_OK) < 0)
        return fail_errno(error, "find cgroup v2 at " CGROUP2_ROOT);

    const char *own = own_cgroup(arena, error);
    if (!own)
        return false;
    uid_t uid = geteuid();
    const char *above = path_parent(arena, own);
    const char *manager =
        arena_printf(arena, "/user.slice/user-%u.slice/user@%u.service", uid, uid);

    if (same(own, "/") && try_cgroup(arena, parent, PARENT_ROOT, own))
        return check_root(arena, parent, error);
    if (try_cgroup(arena, parent, PARENT_SHARED, above))
        return read_callers_bounds(arena, &parent->bounds, own, above, error);
    if (try_cgroup(arena, parent, PARENT_OWN, own))
        return offers_any(parent, error);
    /* A scope would lie outside the job, where its cpus, its account and scancel do not reach. */
    if (strstr(own, "slurmstepd.scope/"))
        return fail(error, "the cgroup of a Slurm job is Slurm's to divide");
    if (try_cgroup(arena, parent, PARENT_SCOPE, manager))
        return offers_any(parent, error) &&
               read_callers_bounds(arena, &parent->bounds, own, manager, error) &&
               scope_can_repeat_bounds(parent, error);

    struct statvfs mount;
    if (statvfs(CGROUP2_ROOT, &mount) == 0 && mount.f_flag & ST_RDONLY)
        return fail(error, CGROUP2_ROOT " is read-only, as in most containers");
    parent->advice = arena_printf(arena, "start one with: sudo loginctl enable-linger %u", uid);
    return fail(error, "the caller has neither a delegated cgroup nor a systemd of its own");
}

/* The processes stay below the same cgroup, so they keep every limit that they had. */
static bool move_processes_down(struct arena *arena, int cgroup, struct error *error)
{
    if (mkdirat(cgroup, CALLERS, 0755) < 0 && errno != EEXIST)
        return fail_errno(error, "divide the caller's cgroup");

    /* A process that forks meanwhile leaves a child for the next round. */
    for (int round = 0; round < MOVE_ROUNDS; round++) {
        string_list pids;
        if (!list_processes(arena, cgroup, &pids))
            return fail_errno(error, "list the processes of the caller's cgroup");
        if (pids.count == 0)
            return true;
        each (pid, &pids)
            if (!write_setting(cgroup, CALLERS "/cgroup.procs", *pid) && errno != ESRCH)
                return fail_errno(error, "move process %s within the caller's cgroup", *pid);
    }
    return fail(error, "the caller's cgroup holds processes that cannot be moved");
}

static bool move_to_scope(struct arena *arena, struct parent *parent, struct error *error)
{
    const char *path =
        systemd_enter_scope(&parent->bounds, error) ? own_cgroup(arena, error) : NULL;
    if (!path)
        return false;
    parent->bounds = NO_BOUNDS;
    fd_close(&parent->dir);
    return try_cgroup(arena, parent, PARENT_OWN, path) || fail_errno(error, "divide %s", path);
}

/* Another hutch may have moved this process into CALLERS, and not yet all the others. */
static bool is_half_emptied(struct arena *arena, const struct parent *parent)
{
    return !*parent->enabled && holds_us(arena, parent->dir, CALLERS);
}

bool parent_prepare(struct parent *parent, struct arena *arena, struct error *error)
{
    if (parent->kind == PARENT_SCOPE && !move_to_scope(arena, parent, error))
        return false;
    if (!read_setting(parent->dir, "cgroup.subtree_control", parent->enabled,
                      sizeof parent->enabled))
        return fail_errno(error, "read cgroup.subtree_control");
    if (parent->kind == PARENT_OWN || is_half_emptied(arena, parent))
        return move_processes_down(arena, parent->dir, error);
    return true;
}

/* A cgroup can pass on only what its parent passes on, so this may have to start higher up. */
static bool pass_on(int cgroup, const char *request)
{
    if (write_setting(cgroup, "cgroup.subtree_control", request))
        return true;
    if (errno != ENOENT)
        return false;
    scoped_fd above = openat(cgroup, "..", O_PATH | O_CLOEXEC);
    return may_manage(above) && pass_on(above, request) &&
           write_setting(cgroup, "cgroup.subtree_control", request);
}

bool parent_enable(const struct parent *parent, const char *controller)
{
    char request[32];
    snprintf(request, sizeof request, "+%s", controller);
    return has_word(parent->enabled, controller) || pass_on(parent->dir, request);
}

bool keep_cpu_controller(int leaf)
{
    /* systemd may take the controller away above, just after it was switched on there. */
    for (int attempt = 1; !pass_on(leaf, "+cpu"); attempt++)
        if (errno != ENOENT || attempt == ENABLE_ATTEMPTS)
            return false;
    return true;
}
