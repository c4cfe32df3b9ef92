#include "bwrap/line.h"

#include <cap-ng.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "bwrap/flags.h"
#include "sandbox/sandbox.h"
#include "spec/options.h"

static void inherit_environment(struct line *line, char *const *envp)
{
    for (; *envp; envp++) {
        char *name = arena_strdup(line->arena, *envp), *equals = strchr(name, '=');
        if (!equals)
            continue;
        *equals = '\0';
        *list_push(line->arena, &line->plan.env) = (struct variable){name, equals + 1};
    }
}

/* Before the flags, so that --setenv and --clearenv have no say. */
static bool read_limits(struct line *line, struct error *error)
{
    static const struct {
        const char *variable, *option;
    } limits[] = {
        {"HUTCH_MEMORY", "memory"},   {"HUTCH_PIDS", "pids"},           {"HUTCH_CPUS", "cpus"},
        {"HUTCH_TIMEOUT", "timeout"}, {"HUTCH_LIMITS_BY", "limits-by"},
    };
    struct invocation asked = {0};
    for (size_t i = 0; i < COUNT(limits); i++) {
        const char *name = limits[i].variable, *value = plan_getenv(&line->plan, name);
        if (value && *value &&
            !option_set(&asked, line->arena, limits[i].option, value,
                        (struct origin){ORIGIN_FLAG, name}, error))
            return fail_within(error, "%s", name);
    }
    line->plan.limits = asked.spec.limits;
    return true;
}

bool line_is_limited(const struct line *line)
{
    const struct limit_values *limits = &line->plan.limits;
    return limits->memory || limits->pids || limits->millicpus || limits->timeout_ms;
}

static bool settle_namespaces(struct line *line, struct error *error)
{
    struct plan *plan = &line->plan;
    bool is_root = plan->caller.uid == 0;
    bool changes_uid = plan->identity.uid != plan->caller.uid;
    bool changes_gid = plan->identity.gid != plan->caller.gid;

    bool joins = line->user_namespace >= 0;
    if (joins && (line->unshared & CLONE_NEWUSER || line->tries_user_namespace))
        return fail(error, "--userns not compatible with --unshare-user%s",
                    line->unshared & CLONE_NEWUSER ? "" : "-try");
    if (plan->forbids_user_namespaces && !(line->unshared & CLONE_NEWUSER))
        return fail(error, "--disable-userns requires --unshare-user");
    plan->checks_user_namespaces |= plan->forbids_user_namespaces;

    line->user_namespace_is_optional = is_root && line->tries_user_namespace &&
                                       !(line->unshared & CLONE_NEWUSER) && !changes_uid &&
                                       !changes_gid;
    if ((!is_root && !joins) || line->tries_user_namespace)
        line->unshared |= CLONE_NEWUSER;

    if (!(line->unshared & CLONE_NEWUSER) && !joins && (changes_uid || changes_gid))
        return fail(error, "Specifying %s requires --unshare-user or --userns",
                    changes_uid ? "--uid" : "--gid");
    if (plan->hostname && !(line->unshared & CLONE_NEWUTS))
        return fail(error, "Specifying --hostname requires --unshare-uts");
    if (plan->loosened.no_init && !(line->unshared & CLONE_NEWPID))
        return fail(error, "Specifying --as-pid-1 requires --unshare-pid");
    if (plan->loosened.no_init && line->lock_files.count)
        return fail(error, "Specifying --as-pid-1 and --lock-file is not permitted");

    /* Only a pid namespace can tell what belongs to the sandbox, and end all of it. */
    if (line_is_limited(line))
        line->unshared |= CLONE_NEWPID;
    if (line->pid_namespace >= 0 && line->unshared & CLONE_NEWPID)
        return fail(error, "--pidns is not supported by hutch-bwrap with --unshare-pid or a limit");
    plan->loosened.shared_namespaces = (UNSHARE_ALL | CLONE_NEWUSER) & ~line->unshared;
    return true;
}

/* Root keeps what it has, and gains nothing from a user namespace. Others have what they add. */
static bool settle_capabilities(struct line *line, struct error *error)
{
    struct loosened *loosened = &line->plan.loosened;
    uint64_t kept = 0;
    if (line->plan.caller.uid == 0 && capng_get_caps_process() < 0)
        return fail(error, "Can't read the caller's capabilities");
    for (unsigned bit = 0; line->plan.caller.uid == 0 && bit < 64; bit++)
        if (capng_have_capability(CAPNG_EFFECTIVE, bit) == 1)
            kept |= UINT64_C(1) << bit;

    /* With this one the command could raise its limit on user namespaces again. */
    uint64_t withheld = line->plan.forbids_user_namespaces ? UINT64_C(1) << CAP_SYS_RESOURCE : 0;
    loosened->ambient_capabilities = line->added_capabilities & ~withheld;
    loosened->kept_capabilities =
        ((kept & ~line->dropped_capabilities) | line->added_capabilities) & ~withheld;
    return true;
}

/* The engine writes data and layers to the tmpfs that it starts from, so that one must stay
 * writable. */
static void spare_first_root(struct line *line)
{
    mount_list *mounts = &line->plan.mounts;
    bool sealed = false, needed = false;
    each (mount, mounts) {
        sealed |= mount->kind == MOUNT_SEAL;
        needed |= sealed && (mount->kind == MOUNT_DATA || mount->kind == MOUNT_OVERLAY);
    }
    if (!needed)
        return;
    (void)list_push(line->arena, mounts);
    memmove(mounts->items + 1, mounts->items, (mounts->count - 1) * sizeof *mounts->items);
    mounts->items[0] = (struct mount){
        .kind = MOUNT_TMPFS, .flags = MOUNT_WRITABLE, .dest = "/", .origin.label = "tmpfs"};
}

static void settle_mounts(struct line *line)
{
    spare_first_root(line);
    size_t scratch_count = 0;
    each (mount, &line->plan.mounts) {
        /* A fresh proc would show the same processes, and only their namespace's root gets one. */
        if (mount->kind == MOUNT_PROC && !(line->unshared & CLONE_NEWPID) &&
            line->pid_namespace < 0) {
            mount->kind = MOUNT_BIND;
            mount->source = "/proc";
        }
        bool is_in_memory =
            mount->kind == MOUNT_TMPFS ||
            (mount->kind == MOUNT_OVERLAY && mount->flags & MOUNT_WRITABLE && !mount->work);
        uint64_t memory = line->plan.limits.memory;
        if (!is_in_memory || !memory)
            continue;
        /* Without a cgroup only scratch mounts are measured, so the others need a bound of their
         * own. */
        if (scratch_count++ < MAX_SCRATCH)
            mount->flags |= MOUNT_SCRATCH;
        else if (!mount->size || mount->size > memory)
            mount->size = memory;
    }
}

static void settle_directory(struct line *line)
{
    struct plan *plan = &line->plan;
    if (!plan->cwd) {
        char *current = getcwd(NULL, 0);
        const char *home = plan_getenv(plan, "HOME");
        plan->cwd = arena_strdup(line->arena, current ? current : home ? home : "/");
        free(current);
        if (home)
            *list_push(line->arena, &plan->other_cwds) = home;
        *list_push(line->arena, &plan->other_cwds) = "/";
    }
    plan_setenv(plan, line->arena, "PWD", plan->cwd, NULL);
}

static void settle_processes(struct line *line)
{
    struct plan *plan = &line->plan;
    if (line->argv0) {
        plan->program = plan->argv.items[0];
        plan->argv.items[0] = line->argv0;
    }

    plan->loosened.keep_session = !line->new_session;

    /* Limits last only as long as their supervisor. */
    bool is_free = !line->die_with_parent && !line_is_limited(line);
    plan->loosened.outlive_caller = plan->loosened.outlive_command = is_free;

    /* Whoever asks for the pid may want to join it. But init is not under the caller's filter. */
    plan->loosened.traceable_init =
        (line->info_fd >= 0 || line->status_fd >= 0) && !plan->extra_filters.count;
}

static struct line empty_line(struct arena *arena)
{
    uid_t uid = getuid();
    gid_t gid = getgid();
    return (struct line){
        .arena = arena,
        .info_fd = -1,
        .status_fd = -1,
        .block_fd = -1,
        .sync_fd = -1,
        .user_namespace = -1,
        .pid_namespace = -1,
        .plan.caller = {.uid = uid, .gid = gid},
        .plan.identity = {.uid = uid, .host_uid = uid, .gid = gid, .host_gid = gid},
        .plan.loosened =
            {
                .follow_links = true,
                .follow_host_mounts = true,
                .keep_descriptors = true,
                .keep_signals = true,
                .keep_core_dumps = true,
                .keep_unix_sockets = true,
                .no_filter = true,
                .no_proc_guards = true,
            },
    };
}

bool line_read(struct line *line, struct arena *arena, char *const *words, char *const *envp,
               struct error *error)
{
    *line = empty_line(arena);
    inherit_environment(line, envp);
    if (!read_limits(line, error))
        return false;

    /* Copied, because init wipes the arguments that hutch was started with. */
    string_list rest = {0};
    for (; *words; words++)
        *list_push(arena, &rest) = arena_strdup(arena, *words);
    if (!line_apply_flags(line, &rest, error))
        return false;
    if (line->action == LINE_RUN && !rest.count)
        line->action = LINE_USAGE;
    if (line->action != LINE_RUN)
        return true;

    line->plan.argv = rest;
    if (!settle_namespaces(line, error) || !settle_capabilities(line, error))
        return false;
    settle_mounts(line);
    plan_finish(&line->plan, arena);
    settle_directory(line);
    settle_processes(line);
    return true;
}
