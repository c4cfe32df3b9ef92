/* --runtime runsc: finds the program, and refuses what cannot hold under gVisor. */
#include <errno.h>
#include <fts.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/planner.h"
#include "planner/steps.h"
#include "runsc/runsc.h"

/* It is to run outside, so it must not be one that a command could have put there. */
static const char *find_program(struct planner *planner, const char *name, const char *cure)
{
    const char *search_path = env_get(planner->plan->caller.env, "PATH") ?: "/usr/bin";
    string_list folders = text_split(planner->arena, search_path, ":");
    const char *planted = NULL;
    each (folder, &folders) {
        const char *named = path_join(planner->arena, *folder, name);
        if (**folder != '/' || access(named, X_OK) < 0)
            continue;
        struct stat status;
        const char *path = resolve_strictly(planner, named, &status, NULL);
        if (path && S_ISREG(status.st_mode) && !is_tainted(planner, path))
            return path;
        planted = planted ?: named;
    }
    if (planted)
        fail(planner->error,
             "a sandbox can write to %s; put %s elsewhere on the PATH, such as in /usr/local/bin",
             planted, name);
    else
        fail(planner->error, "there is no %s on the PATH; %s", name, cure);
    return NULL;
}

/* A step that fails has still tainted what it got to, and is for the run itself to report. */
const char *plan_find_program(const struct spec *spec, const struct context *context,
                              const char *name, const char *cure, struct arena *arena,
                              struct error *error)
{
    struct planner planner = {arena, spec, &(struct plan){spec, context}, error};
    if (!plan_caller(&planner))
        return NULL;
    plan_workspace(&planner);
    plan_rules(&planner);
    return find_program(&planner, name, cure);
}

static bool refuse(const struct planner *planner, const char *option, const char *reason)
{
    return fail(planner->error, "%s does not work with --runtime runsc, %s; leave out one of them",
                option, reason);
}

static bool check_options(const struct planner *planner)
{
    const struct spec *spec = planner->spec;
    if (spec->why)
        return refuse(planner, "--why", "since hutch does not see the command's system calls");
    if (spec->nesting)
        return refuse(planner, "--nesting", "since a nested sandbox would escape --pids");
    if (spec->gpu)
        return refuse(planner, "--gpu", "which shows only gVisor's own devices");
    each (resolved, &planner->rules) {
        if (resolved->rule->access == ACCESS_DEVICE)
            return refuse(planner, "--device", "which shows only gVisor's own devices");
        if (resolved->rule->access == ACCESS_SOCKET)
            return refuse(planner, "--socket", "which can open all of the host's sockets or none");
    }
    return true;
}

static bool has_privileges(const FTSENT *file)
{
    mode_t mode = file->fts_statp->st_mode;
    return mode & S_ISUID || !(~mode & (S_ISGID | S_IXGRP)) ||
           (mode & 0111 && lgetxattr(file->fts_path, "security.capability", NULL, 0) > 0);
}

static bool is_mounted_without_privileges(const FTSENT *folder)
{
    struct statvfs system;
    return folder->fts_level &&
           folder->fts_statp->st_dev != folder->fts_parent->fts_statp->st_dev &&
           statvfs(folder->fts_path, &system) == 0 && system.f_flag & ST_NOSUID;
}

/*
 * A write through a shared mapping leaves a file's setuid bit in place. The native runtime refuses
 * root such a mapping, but hutch does not see gVisor's calls, so here those files are read-only.
 */
static bool freeze_privileged_files(struct planner *planner, struct origin origin)
{
    const struct plan *plan = planner->plan;
    LIST(char *) folders = {0};
    each (mount, &plan->mounts)
        if (mount->kind == MOUNT_BIND && mount->flags & MOUNT_WRITABLE &&
            !path_within(mount->source, plan->caller.state_dir))
            *list_push(planner->arena, &folders) = (char *)mount->source;
    if (!folders.count || plan->identity.host_uid != 0)
        return true;
    *list_push(planner->arena, &folders) = NULL;

    FTS *tree = fts_open(folders.items, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!tree)
        return fail_errno(planner->error, "look for setuid files");
    string_list found = {0};
    int code = 0;
    for (FTSENT *entry; !code && (errno = 0, entry = fts_read(tree));) {
        if (entry->fts_info == FTS_D && is_mounted_without_privileges(entry))
            fts_set(tree, entry, FTS_SKIP);
        if (entry->fts_info == FTS_F && has_privileges(entry))
            *list_push(planner->arena, &found) = arena_strdup(planner->arena, entry->fts_path);
        if (entry->fts_errno != ENOENT && entry->fts_errno != EACCES)
            code = entry->fts_errno;
    }
    code = code ?: errno;
    fts_close(tree);
    if ((errno = code))
        return fail_errno(planner->error, "look for setuid files in the writable folders") ||
               fail_hint(planner->error, "run as another user than root, or without runsc");

    each (path, &found)
        guard_freeze(planner, *path, origin);
    if (found.count)
        *list_push(planner->arena, &planner->plan->notes) = arena_printf(
            planner->arena,
            "Under runsc, root cannot change a privileged program. Found: %zu, such as %s.",
            found.count, text_quote(planner->arena, found.items[0]));
    return true;
}

bool plan_runtime(struct planner *planner)
{
    if (!uses_runsc(planner->plan))
        return true;
    if (!check_options(planner))
        return false;
    const char *runsc = find_program(planner, "runsc", RUNSC_CURE);
    if (!runsc)
        return fail_within(planner->error, "--runtime runsc");

    struct origin origin = spec_origin(planner->spec, "runtime");
    add_bind(planner, runsc, RUNSC_PROGRAM, 0, origin);
    planner->plan->guest_init = add_own_program(planner, RUNSC_GUEST_INIT, 0, origin);
    if (!planner->plan->guest_init.count)
        return fail(planner->error, "hutch's own program was replaced or removed; start it again");
    add_mount(planner, MOUNT_DIRECTORY, RUNSC_STAGE, origin);
    return freeze_privileged_files(planner, origin);
}
