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

/* The child that takes a cgroup's processes, so that the cgroup itself can become a nest. */
#define CALLERS "callers"

enum { LONGEST_PROCESS_LIST = 32 * 1024 * 1024, MOVE_ROUNDS = 8, PIN_ATTEMPTS = 4 };

/* Paths here are those of /proc/self/cgroup. */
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

static bool may_divide(int cgroup)
{
    return cgroup >= 0 && faccessat(cgroup, "cgroup.procs", W_OK, 0) == 0;
}

static bool has_word(const char *words, const char *word)
{
    scoped_arena arena = {0};
    string_list list = text_split(&arena, words, " \n");
    return list_has(&list, word);
}

static bool can_have(int cgroup, const char *controller)
{
    char given[128];
    if (!read_setting(cgroup, "cgroup.controllers", given, sizeof given))
        return false;
    if (has_word(given, controller))
        return true;
    scoped_fd parent = openat(cgroup, "..", O_PATH | O_CLOEXEC);
    return may_divide(parent) && can_have(parent, controller);
}

bool nest_offers(const struct nest *nest, const char *controller)
{
    return can_have(nest->dir, controller);
}

static bool offers_any(const struct nest *nest, struct error *error)
{
    return nest_offers(nest, "memory") || nest_offers(nest, "pids") || nest_offers(nest, "cpu") ||
           fail(error, "the cgroup that the caller may divide has no controllers");
}

/* Takes a cgroup as the nest, if the caller may divide it. */
static bool try_cgroup(struct arena *arena, struct nest *nest, enum nest_kind kind,
                       const char *path)
{
    scoped_fd cgroup = open_cgroup(arena, path);
    if (!may_divide(cgroup))
        return false;
    nest->kind = kind;
    nest->dir = fd_take(&cgroup);
    return true;
}

/* Gathers the limits of `path` and its ancestors, as far as those that `kept` has too. */
static bool read_ceiling(struct arena *arena, struct ceiling *ceiling, const char *path,
                         const char *kept, struct error *error)
{
    for (; !path_within(kept, path); path = path_parent(arena, path)) {
        scoped_fd cgroup = open_cgroup(arena, path);
        if (cgroup < 0)
            return fail_errno(error, "open the cgroup %s", path);
        if (!ceiling_read(ceiling, cgroup, error))
            return false;
    }
    return true;
}

/* systemd accepts a limit whose controller it lacks, and silently does not apply it. */
static bool can_hold_ceiling(const struct nest *nest, struct error *error)
{
    for (enum bound bound = 0; bound < BOUND_COUNT; bound++) {
        const char *controller = bound_controller(bound);
        if (nest->ceiling.most[bound] != UNLIMITED && !nest_offers(nest, controller))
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
static bool check_root(struct arena *arena, struct nest *nest, struct error *error)
{
    if (!holds_us(arena, nest->dir, ".") && !holds_us(arena, nest->dir, CALLERS))
        return fail(error, CGROUP2_ROOT " was mounted in another cgroup namespace");
    /* Only the real root has no type. */
    if (faccessat(nest->dir, "cgroup.type", F_OK, 0) == 0)
        nest->kind = NEST_WITHIN;
    return offers_any(nest, error);
}

bool nest_find(struct nest *nest, struct error *error)
{
    *nest = (struct nest){.dir = -1, .ceiling = ceiling_none()};
    if (access(CGROUP2_ROOT "/cgroup.controllers", F_OK) < 0)
        return fail_errno(error, "find cgroup v2 at " CGROUP2_ROOT);

    scoped_arena arena = {0};
    const char *own = own_cgroup(&arena, error);
    if (!own)
        return false;
    const char *parent = path_parent(&arena, own), *manager = systemd_manager_cgroup(&arena);

    if (same(own, "/") && try_cgroup(&arena, nest, NEST_ROOT, own))
        return check_root(&arena, nest, error);
    if (try_cgroup(&arena, nest, NEST_BESIDE, parent))
        return read_ceiling(&arena, &nest->ceiling, own, parent, error);
    if (try_cgroup(&arena, nest, NEST_WITHIN, own))
        return offers_any(nest, error);
    if (try_cgroup(&arena, nest, NEST_SCOPE, manager))
        return offers_any(nest, error) &&
               read_ceiling(&arena, &nest->ceiling, own, manager, error) &&
               can_hold_ceiling(nest, error);

    struct statvfs mount;
    if (statvfs(CGROUP2_ROOT, &mount) == 0 && mount.f_flag & ST_RDONLY)
        return fail(error, CGROUP2_ROOT " is read-only, as in most containers");
    return fail(error,
                "the caller has neither a delegated cgroup nor a systemd of its own; "
                "start one with: sudo loginctl enable-linger %u",
                geteuid());
}

/* The processes stay below the same cgroup, so they keep every limit that they had. */
static bool move_processes_down(struct arena *arena, int cgroup, struct error *error)
{
    if (mkdirat(cgroup, CALLERS, 0755) < 0 && errno != EEXIST)
        return fail_errno(error, "divide the caller's cgroup");

    /* One that forks meanwhile leaves a child for the next round. */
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

static bool move_to_scope(struct arena *arena, struct nest *nest, struct error *error)
{
    const char *path = systemd_enter_scope(&nest->ceiling, error) ? own_cgroup(arena, error) : NULL;
    if (!path)
        return false;
    nest->ceiling = ceiling_none();
    fd_close(&nest->dir);
    return try_cgroup(arena, nest, NEST_WITHIN, path) || fail_errno(error, "divide %s", path);
}

/* Another hutch may have moved this one down, and not yet the rest. */
static bool is_half_divided(struct arena *arena, const struct nest *nest)
{
    return !*nest->enabled && holds_us(arena, nest->dir, CALLERS);
}

bool nest_prepare(struct nest *nest, struct error *error)
{
    scoped_arena arena = {0};
    if (nest->kind == NEST_SCOPE && !move_to_scope(&arena, nest, error))
        return false;
    if (!read_setting(nest->dir, "cgroup.subtree_control", nest->enabled, sizeof nest->enabled))
        return fail_errno(error, "read cgroup.subtree_control");
    if (nest->kind == NEST_WITHIN || is_half_divided(&arena, nest))
        return move_processes_down(&arena, nest->dir, error);
    return true;
}

/* A cgroup can pass on only what its parent passes on, so this may have to start higher up. */
static bool pass_on(int cgroup, const char *request)
{
    if (write_setting(cgroup, "cgroup.subtree_control", request))
        return true;
    if (errno != ENOENT)
        return false;
    scoped_fd parent = openat(cgroup, "..", O_PATH | O_CLOEXEC);
    return may_divide(parent) && pass_on(parent, request) &&
           write_setting(cgroup, "cgroup.subtree_control", request);
}

bool nest_enable(const struct nest *nest, const char *controller)
{
    char request[32];
    snprintf(request, sizeof request, "+%s", controller);
    return has_word(nest->enabled, controller) || pass_on(nest->dir, request);
}

bool nest_pin_cpu(int leaf)
{
    for (int attempt = 1; !pass_on(leaf, "+cpu"); attempt++)
        if (errno != ENOENT || attempt == PIN_ATTEMPTS)
            return false;
    return true;
}

void nest_close(struct nest *nest)
{
    fd_close(&nest->dir);
}
