/* Guards hutch's own files, through which a run could rewrite later policy or its own record. */
#include <errno.h>
#include <fcntl.h>

#include "base/companion.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/planner.h"
#include "planner/steps.h"
#include "spec/places.h"

static const struct origin program_origin = {.label = "hutch itself"};
static const struct origin profiles_origin = {.label = "hutch's profiles"};
static const struct origin state_origin = {.label = "hutch's state"};

/* Whoever can change a link on the way to a file can put another file in its place. */
static const char *freeze_links_to(struct planner *planner, const char *path, struct origin origin)
{
    string_list links = {0};
    const char *resolved = resolve_loosely(planner, path, &links);
    each (link, &links)
        guard_freeze(planner, *link, origin);
    return resolved;
}

static void freeze_file(struct planner *planner, const char *path, struct origin origin)
{
    if (path)
        guard_freeze(planner, freeze_links_to(planner, path, origin), origin);
}

/* Installed by pip, the program comes with a package that the host's Python imports. */
static void freeze_program(struct planner *planner)
{
    const char *program = read_link(planner->arena, AT_FDCWD, "/proc/self/exe");
    if (!program || !is_tainted(planner, program))
        return;
    guard_freeze(planner, program, program_origin);
    string_list folders = companion_folders(planner->arena, program);
    each (folder, &folders) {
        freeze_file(planner, path_join(planner->arena, *folder, "hutch-unpack"), program_origin);
        freeze_file(planner, path_join(planner->arena, *folder, "hutch-tls"), program_origin);
    }

    string_list pythons = {0};
    const char *lib = path_clean(planner->arena, path_join(planner->arena, program, "../../lib"));
    list_directory(planner->arena, AT_FDCWD, lib, &pythons);
    each (python, &pythons)
        if (starts_with(*python, "python"))
            freeze_file(planner,
                        arena_printf(planner->arena, "%s/%s/site-packages/hutch", lib, *python),
                        program_origin);
}

static void guard_folders(struct planner *planner)
{
    struct plan *plan = planner->plan;
    const char *config = plan->caller.config_dir, *state = plan->caller.state_dir;
    if (!same(config, place_config(planner->arena, plan->caller.env)))
        freeze_links_to(planner, place_config(planner->arena, plan->caller.env), profiles_origin);
    if (!same(state, place_state(planner->arena, plan->caller.env)))
        freeze_links_to(planner, place_state(planner->arena, plan->caller.env), state_origin);

    if (!path_within(plan->caller.images_dir, state))
        freeze_file(planner, place_images(planner->arena, plan->caller.env), state_origin);
    guard_freeze(planner, config, profiles_origin);
    string_list profiles = {0}; /* each may be a link into the workspace */
    list_directory(planner->arena, AT_FDCWD, config, &profiles);
    each (name, &profiles)
        freeze_file(planner, path_join(planner->arena, config, *name), profiles_origin);
    if (seen_at(planner, config) && is_tainted(planner, config))
        *list_push(planner->arena, &plan->own_folders) = config;
    if (guard_hide(planner, state, NULL, state_origin) && is_tainted(planner, state))
        *list_push(planner->arena, &plan->own_folders) = state;
}

/* The shell has opened it already, so it is too late to refuse it as --result would. */
static void freeze_output(struct planner *planner, const char *path)
{
    struct stat status;
    if (!is_tainted(planner, path))
        return;
    guard_freeze(planner, path, own_origin("hutch's own output"));
    if (lstat(path, &status) == 0 && status.st_nlink > 1)
        *list_push(planner->arena, &planner->plan->notes) = arena_printf(
            planner->arena,
            "%s has a second hard link, through which the command may change what hutch writes "
            "there. Remove the file before the next run.",
            path);
}

bool plan_own_files(struct planner *planner)
{
    const struct spec *spec = planner->spec;
    guard_folders(planner);
    freeze_program(planner);
    each (file, &spec->profile_files)
        freeze_file(planner, *file, own_origin("a profile"));
    freeze_file(planner, spec->result_file, own_origin("--result"));
    freeze_file(planner, spec->log_file, own_origin("--log"));
    each (file, &planner->plan->context->own_outputs)
        freeze_output(planner, *file);
    return true;
}

static int open_resolved(struct planner *planner, const char *path, int flags)
{
    const char *resolved = resolve_strictly(planner, path, NULL, NULL);
    if (!resolved && planner->error->code == ENOENT) {
        const char *whole = path_join(planner->arena, planner->plan->caller.cwd, path);
        const char *folder =
            resolve_strictly(planner, path_parent(planner->arena, whole), NULL, NULL);
        resolved = folder ? path_join(planner->arena, folder, path_name(whole)) : NULL;
    }
    if (!resolved)
        return -1;

    /* A planted FIFO must not hold hutch up, and a second name would get round the guard. */
    bool tainted = is_tainted(planner, resolved);
    struct stat status;
    if (tainted && lstat(resolved, &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_nlink > 1) {
        fail(planner->error, "%s has a second hard link; remove it, or name another file",
             resolved);
        return -1;
    }
    int fd = open_direct(AT_FDCWD, resolved,
                         flags | O_WRONLY | O_CREAT | O_NOCTTY | (tainted ? O_NONBLOCK : 0), 0666);
    if (fd < 0)
        fail_errno(planner->error, "write to %s", resolved);
    return fd;
}

int open_output_file(const struct spec *spec, const struct context *context, const char *path,
                     int flags, struct error *error)
{
    if (named_descriptor(path) >= 0) {
        int fd = fcntl(named_descriptor(path), F_DUPFD_CLOEXEC, 3);
        if (fd < 0)
            fail_errno(error, "write to %s", path);
        return fd;
    }

    scoped_arena arena = {0};
    struct plan plan = {.spec = spec, .context = context};
    struct planner planner = {.arena = &arena, .spec = spec, .plan = &plan, .error = error};
    if (!plan_caller(&planner))
        return -1;
    /* These steps find the tainted folders. If one fails, plan_make says so later, in this file. */
    plan_workspace(&planner);
    plan_rules(&planner);
    return open_resolved(&planner, path, flags);
}
