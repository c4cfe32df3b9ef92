/* --runtime runsc: finds the program, and refuses what cannot hold under gVisor. */
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/steps.h"
#include "runsc/runsc.h"

/* runsc runs on the host's kernel, so it must not be one that a command could have put there. */
static const char *find_runsc(struct planner *planner)
{
    const char *search_path = env_get(planner->plan->caller.env, "PATH") ?: "/usr/bin";
    string_list folders = text_split(planner->arena, search_path, ":");
    const char *planted = NULL;
    each (folder, &folders) {
        const char *named = path_join(planner->arena, *folder, "runsc");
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
             "--runtime runsc: a sandbox can write to %s; put runsc elsewhere on "
             "the PATH, such as in /usr/local/bin",
             planted);
    else
        fail(planner->error, "--runtime runsc: there is no runsc on the PATH; " RUNSC_CURE);
    return NULL;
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

bool plan_runtime(struct planner *planner)
{
    if (!uses_runsc(planner->plan))
        return true;
    const char *runsc = check_options(planner) ? find_runsc(planner) : NULL;
    if (!runsc)
        return false;
    const char *hutch = real_path(planner->arena, "/proc/self/exe");
    if (!hutch)
        return fail(planner->error, "hutch's own program was replaced or removed; start it again");

    struct origin origin = spec_origin(planner->spec, "runtime");
    add_bind(planner, runsc, RUNSC_PROGRAM, 0, origin);
    add_bind(planner, hutch, RUNSC_GUEST_INIT, 0, origin);
    add_mount(planner, MOUNT_DIRECTORY, RUNSC_STAGE, origin);
    return true;
}
