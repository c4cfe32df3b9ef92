/*
 * The filter shows a call before it is made, and never its outcome. So the supervisor looks the
 * path up for itself, inside and then outside, to learn whether a wall is about to refuse it.
 */
#include "report/why/why.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/kernel.h"
#include "base/path.h"
#include "base/text.h"
#include "base/walk.h"
#include "plan/credentials.h"
#include "plan/workspace.h"
#include "report/hints/hints.h"

static bool is_read_only(int root, const char *path)
{
    scoped_fd fd = open_beneath(root, path[1] ? path + 1 : ".", O_PATH | O_NOFOLLOW, 0);
    struct statvfs status;
    return fd >= 0 && fstatvfs(fd, &status) == 0 && status.f_flag & ST_RDONLY;
}

/* Paths that programs try as a matter of course are left out, unless the command line has them. */
static bool is_noise(const struct plan *plan, struct arena *arena, const char *path)
{
    if (!is_listed_place(arena, "probes.list", &plan->caller, path))
        return false;
    const char *in_home = path_below(path, plan->home);
    each (word, &plan->argv)
        if (strstr(*word, path) || (in_home && strstr(*word, arena_printf(arena, "/%s", in_home))))
            return false;
    return true;
}

/* Only what the caller could have done outside was refused by the sandbox. */
static void record_if_possible_outside(struct why *why, struct arena *arena, const char *named,
                                       struct refusal refusal)
{
    struct stat status;
    /* What an image lacks of the system is not the host's to supply. */
    if (why->plan->image && !supplier_of(why->plan, refusal.path) &&
        path_matches(refusal.path, "/bin/ /etc/ /lib/ /lib64/ /sbin/ /usr/ /var/"))
        return;
    if (stat(refusal.source, &status) < 0 ||
        !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) ||
        access(refusal.source, refusal.write ? W_OK : R_OK) < 0 ||
        is_noise(why->plan, arena, named) || is_credential(arena, &why->plan->caller, named))
        return;
    each (known, &why->refusals)
        if (known->write == refusal.write && same(known->path, refusal.path))
            return;
    why->overflowed = why->refusals.count == MAX_REFUSALS;
    if (why->overflowed)
        return;
    refusal.folder = S_ISDIR(status.st_mode);
    refusal.count = 1;
    refusal.example = refusal.path = arena_strdup(why->arena, refusal.path);
    refusal.source = arena_strdup(why->arena, refusal.source);
    *list_push(why->arena, &why->refusals) = refusal;
}

/* The part of a host path that lies in a repository's data, or NULL. */
static const char *below_git_data(const struct plan *plan, const char *source)
{
    const char *rest = NULL;
    each (repository, &plan->git->repositories)
        if ((rest = path_below(source, (*repository)->dir)) ||
            (rest = path_below(source, (*repository)->common)))
            break;
    return rest;
}

static bool is_opened_by_git_rw(const struct plan *plan, const char *data)
{
    return plan->spec->git == GIT_RO && *data && !path_within(data, "hooks") &&
           !starts_with(data, "config") && !same(data, "commondir");
}

/* For a write to something read-only: the flag that suits better than --rw, if there is one. */
static const char *find_remedy(const struct plan *plan, const char *path, const char *source)
{
    const struct mount *mount = plan_mount_at(plan, path);
    if (plan->spec->home == HOME_RO && path_within(path, plan->home) && is_blank(plan, mount))
        return "--home fresh";
    if (is_blank(plan, mount))
        return NULL;
    if (mount->origin.kind == ORIGIN_DOWNLOADS)
        return "--downloads keep";
    const char *git_data = below_git_data(plan, source);
    if (git_data)
        return is_opened_by_git_rw(plan, git_data) ? "--git rw" : "";
    if (git_plan_guards(plan->git, source))
        return "";

    /* The host runs what is in these, so writing there is a way out. */
    bool system = !path_within(path, plan->workspace_dest) &&
                  (path_within(path, "/usr") || path_within(path, "/etc"));
    bool toolchain = mount->origin.kind == ORIGIN_TOOLCHAIN;
    return mount->kind == MOUNT_FREEZE || system || toolchain ? "" : NULL;
}

/* `changed` is the file or folder that the attempt has to write to. */
static void judge_write(struct why *why, struct arena *arena, const char *path, const char *changed)
{
    const struct mount *mount = supplier_of(why->plan, changed);
    const char *source = changed, *named_source = path;
    if (mount && (mount->kind == MOUNT_BIND || mount->kind == MOUNT_OVERLAY) && mount->source) {
        source = path_join(arena, mount->source, path_below(changed, mount->dest));
        named_source = path_join(arena, mount->source, path_below(path, mount->dest));
    } else if (!is_blank(why->plan, mount)) {
        return;
    }
    struct refusal refusal = {
        .path = changed,
        .source = source,
        .write = true,
        .read_only = true,
        .remedy = find_remedy(why->plan, path, named_source),
    };
    record_if_possible_outside(why, arena, path, refusal);
}

/* A command that finds no ~/out and then makes one has not missed the host's. */
static void undo(struct why *why, const char *path)
{
    each (refusal, &why->refusals)
        if (!refusal->read_only && same(refusal->path, path))
            refusal->undone = true;
}

static void record_cover(struct why *why, struct cover_met met)
{
    each (known, &why->covers)
        if (known->mount == met.mount && known->was_to_go == met.was_to_go)
            return;
    if (why->covers.count < MAX_BLOCKED)
        *list_push(why->arena, &why->covers) = met;
}

/* A folder can be neither moved nor removed while it has a cover in it. */
static void record_cover_below(struct why *why, const char *folder)
{
    each (mount, &why->plan->mounts)
        if (mount->kind == MOUNT_HIDE && path_within(mount->dest, folder)) {
            record_cover(why, (struct cover_met){mount, true});
            return;
        }
}

/* Where `cp FILE FOLDER` finds no folder, it goes on to make a file of that name. */
static bool is_hidden_folder(const struct plan *plan, const char *path)
{
    struct stat status;
    return is_blank(plan, supplier_of(plan, path)) && stat(path, &status) == 0 &&
           S_ISDIR(status.st_mode);
}

static void judge(struct why *why, struct arena *arena, int root, const struct attempt *attempt,
                  const struct walk *walk)
{
    const char *path = walk->path, *parent = path_parent(arena, path);
    bool exists = walk->type != 0;
    bool creates = attempt->intent == INTENT_WRITE || attempt->intent == INTENT_CREATE;
    if (exists && (attempt->intent == INTENT_READ || attempt->intent == INTENT_CREATE))
        return;

    bool in_place = attempt->intent == INTENT_CHANGE ||
                    (attempt->intent == INTENT_WRITE && attempt->follow && exists);
    const char *needed = attempt->intent == INTENT_READ || in_place ? path : parent;
    const struct mount *top = plan_mount_at(why->plan, path);
    if (top && top->kind == MOUNT_HIDE) {
        record_cover(why, (struct cover_met){top, exists && !in_place});
    } else if (exists || (creates && same(parent, walk->reached))) {
        if (is_read_only(root, needed))
            judge_write(why, arena, path, needed);
        else if (!exists && attempt->makes_file && is_hidden_folder(why->plan, path))
            record_if_possible_outside(why, arena, path,
                                       (struct refusal){path, path, .write = true});
        else if (!exists)
            undo(why, path);
        else if (attempt->intent == INTENT_REMOVE && S_ISDIR(walk->type))
            record_cover_below(why, path);
    } else if (is_blank(why->plan, supplier_of(why->plan, walk->reached)) &&
               (creates || access(path, F_OK) == 0)) {
        struct refusal refusal = {needed, needed, .write = attempt->intent != INTENT_READ};
        record_if_possible_outside(why, arena, path, refusal);
    }
}

/* With --git rw the lock is granted, and it is the rename onto the guarded file that fails. */
static bool judge_config_lock(struct why *why, struct arena *arena, int root, const char *path)
{
    if (!is_one_of(path_name(path), "config.lock config.worktree.lock"))
        return false;
    const char *config = arena_strndup(arena, path, strlen(path) - strlen(".lock"));
    const char *head = path_join(arena, path_parent(arena, path), "HEAD");
    scoped_fd head_fd = open_beneath(root, head + 1, O_PATH | O_NOFOLLOW, 0);
    if (head_fd < 0 || !is_read_only(root, config))
        return false;
    judge_write(why, arena, config, config);
    return why->met_git_config = true;
}

/* The C library tries the system's own services at every start, and does without them. */
static void record_special_file(struct why *why, const struct walk *walk)
{
    static const char services[] =
        "/run/nscd/ /var/run/nscd/ /run/systemd/ /var/lib/sss/ /dev/log /dev/console /dev/kmsg";
    bool is_own = walk->type && is_blank(why->plan, supplier_of(why->plan, walk->path));
    if (!is_own && !path_matches(walk->path, services) && why->special_files.count < MAX_BLOCKED &&
        !list_has(&why->special_files, walk->path))
        *list_push(why->arena, &why->special_files) = arena_strdup(why->arena, walk->path);
}

/* Most calls read what is there, and one system call can tell. */
static bool will_succeed(int root, const struct attempt *attempt)
{
    int flags = O_PATH | (attempt->follow ? 0 : O_NOFOLLOW);
    scoped_fd fd = attempt->intent == INTENT_READ
                       ? sys_openat2(root, attempt->path, flags, 0, RESOLVE_IN_ROOT)
                       : -1;
    return fd >= 0;
}

/* The links in /proc lead elsewhere for the command than they do for the supervisor. */
static bool goes_through_proc(const struct walk *walk)
{
    each (link, &walk->links)
        if (path_within(*link, "/proc"))
            return true;
    return false;
}

void why_observe(struct why *why, int root, int listener, const struct seccomp_notif *call)
{
    scoped_arena arena = {0};
    attempt_list attempts = why_decode(&arena, call);
    /* If the caller has died meanwhile, its pid may have been another process's. */
    if (!attempts.count || ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) < 0)
        return;
    each (attempt, &attempts) {
        /* Without --why the filter refers only what looks like git taking a lock. */
        bool may_be_refused =
            ends_with(attempt->path, ".lock") &&
            (why->plan->spec->git == GIT_RO || starts_with(path_name(attempt->path), "config."));
        if ((!why->plan->spec->why && !may_be_refused) || will_succeed(root, attempt))
            continue;
        struct walk walk = walk_in_root(&arena, root, attempt->path, attempt->follow);
        if ((!walk.type && walk.error != ENOENT) || goes_through_proc(&walk))
            continue;
        if (attempt->intent == INTENT_CONNECT || (!walk.type && path_within(walk.path, "/dev")))
            record_special_file(why, &walk);
        if (attempt->intent == INTENT_CREATE && judge_config_lock(why, &arena, root, walk.path))
            continue;
        if (attempt->intent != INTENT_CONNECT)
            judge(why, &arena, root, attempt, &walk);
    }
}
