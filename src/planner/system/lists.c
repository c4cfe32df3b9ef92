/* What --gpu and hutch shell add, as profiles/gpu.list and profiles/shell.list name it. */
#include <fcntl.h>
#include <fnmatch.h>

#include "base/data.h"
#include "base/files.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "plan/credentials.h"
#include "planner/steps.h"

/* Where the user mounts a folder of the host's, that has its own. A kept home does not. */
static bool is_taken(const struct planner *planner, const char *dest)
{
    const struct mount *below = backing_of(planner, dest);
    return marked_above(&planner->index, dest, MARK_RULED) ||
           (below && below->kind == MOUNT_BIND &&
            !path_within(below->source, planner->plan->caller.state_dir));
}

/* Shows what `path` leads to at `place`, which moves with the home. */
static bool show_as(struct planner *planner, const char *path, const char *place, unsigned flags,
                    struct origin origin)
{
    const struct plan *plan = planner->plan;
    const char *in_home = path_below(place, plan->caller.home);
    const char *dest = in_home ? path_join(planner->arena, plan->home, in_home) : place;
    const char *source = resolve(planner, path, NULL);
    if (!source || exposes_credential(planner->arena, &plan->caller, source) ||
        path_within(source, plan->caller.state_dir))
        return false;
    if (!is_taken(planner, dest))
        add_bind(planner, source, dest, flags | MOUNT_OPTIONAL, origin);
    return true;
}

/* Only the last name of a pattern can have wildcards. */
static size_t show_matches(struct planner *planner, const char *pattern, unsigned flags,
                           struct origin origin)
{
    struct arena *arena = planner->arena;
    const struct caller *caller = &planner->plan->caller;
    const char *config = env_get(caller->env, "XDG_CONFIG_HOME");
    const char *path = expand_place(arena, caller->env, caller->home, pattern);
    if (config && config[0] == '/' && starts_with(pattern, "~/.config/"))
        return show_as(planner, path_join(arena, config, pattern + strlen("~/.config/")), path,
                       flags, origin);
    if (!strpbrk(pattern, "*["))
        return show_as(planner, path, path, flags, origin);

    string_list names = {0};
    size_t count = 0;
    const char *folder = path_parent(arena, path);
    list_directory(arena, AT_FDCWD, folder, &names);
    each (name, &names) {
        const char *match = path_join(arena, folder, *name);
        count += fnmatch(path_name(path), *name, 0) == 0 &&
                 show_as(planner, match, match, flags, origin);
    }
    return count;
}

/* Shows the paths in the rows that start with `key`, and counts them. */
static size_t show_rows(struct planner *planner, const char *list, const char *key, unsigned flags,
                        struct origin origin)
{
    row_list rows = data_rows(planner->arena, list);
    size_t count = 0;
    each (row, &rows)
        for (size_t i = 1; i < row->count && same(row->items[0], key); i++)
            count += show_matches(planner, row->items[i], flags, origin);
    return count;
}

bool plan_gpu(struct planner *planner)
{
    static const char *const choosers[] = {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER",
                                           "HIP_VISIBLE_DEVICES",  "ROCR_VISIBLE_DEVICES",
                                           "GPU_DEVICE_ORDINAL",   "HSA_OVERRIDE_GFX_VERSION"};
    struct plan *plan = planner->plan;
    if (!planner->spec->gpu)
        return true;
    struct origin origin = spec_origin(planner->spec, "gpu");
    if (!show_rows(planner, "gpu.list", "gpu", MOUNT_DEVICES, origin))
        return fail(planner->error,
                    "%s: this machine has no GPU at /dev/nvidia0, /dev/dri/renderD128 or /dev/dxg; "
                    "load its driver, or pass --gpu=no",
                    origin.label);
    show_rows(planner, "gpu.list", "device", MOUNT_DEVICES, origin);
    show_rows(planner, "gpu.list", "show", 0, origin);
    for (size_t i = 0; i < COUNT(choosers); i++) {
        const char *value = env_get(plan->caller.env, choosers[i]);
        if (value)
            plan_setenv(plan, planner->arena, choosers[i], value, origin.label);
    }

    /* Outside, CUDA has a setuid program make this node on first use. */
    if (may_exist("/dev/nvidiactl") && !may_exist("/dev/nvidia-uvm"))
        *list_push(planner->arena, &plan->notes) =
            "CUDA needs /dev/nvidia-uvm, which does not exist yet. Run `nvidia-modprobe -u -c 0` "
            "outside.";
    return true;
}

bool plan_shell_files(struct planner *planner)
{
    if (planner->plan->context->command.interactive && planner->spec->toolchains == TOOLCHAINS_AUTO)
        show_rows(planner, "shell.list", "show", 0,
                  (struct origin){ORIGIN_TOOLCHAIN, "hutch shell"});
    return true;
}
