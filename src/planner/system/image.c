#include "planner/system/image.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/kernel.h"
#include "base/path.h"
#include "base/text.h"
#include "base/walk.h"
#include "planner/steps.h"
#include "spec/units.h"

static struct origin image_origin(const struct planner *planner)
{
    struct origin from = spec_origin(planner->spec, "from");
    return from.label ? from : spec_origin(planner->spec, "image");
}

static int open_in_image(const struct planner *planner, const char *path, int flags)
{
    scoped_fd root = open_direct(AT_FDCWD, planner->spec->image->root, O_PATH | O_DIRECTORY, 0);
    return sys_openat2(root, path, flags, 0, RESOLVE_IN_ROOT | RESOLVE_NO_XDEV);
}

mode_t type_in_image(const struct planner *planner, const char *path)
{
    struct stat status;
    scoped_fd fd = open_in_image(planner, path, O_PATH);
    return fd >= 0 && fstat(fd, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

const char *dest_in_image(const struct planner *planner, const char *dest)
{
    const struct plan *plan = planner->plan;
    if (!planner->spec->image || path_within(dest, plan->workspace_dest) ||
        path_within(dest, plan->caller.home))
        return dest;
    scoped_fd root = open_direct(AT_FDCWD, planner->spec->image->root, O_PATH | O_DIRECTORY, 0);
    return walk_in_root(planner->arena, root, dest, false).path;
}

/* The root is shown whole, so no guard could hide what it holds of these. */
static bool check_root(struct planner *planner, struct stat *status)
{
    const struct plan *plan = planner->plan;
    const struct image *image = planner->spec->image;
    const char *label = image_origin(planner).label;
    if (!resolve_strictly(planner, image->id ? image->root : image->name, status, NULL))
        return fail_within(planner->error, "%s", label);
    if (!S_ISDIR(status->st_mode))
        return fail(planner->error, "%s: %s is not a folder; `hutch image pull` takes archives",
                    label, image->name);
    if (path_within(plan->caller.home, image->root) ||
        path_within(plan->caller.state_dir, image->root) ||
        (plan->workspace && path_within(plan->workspace, image->root) &&
         !planner->spec->image_workspace))
        return fail(planner->error,
                    "%s: %s holds your home or the workspace; name a folder with nothing but a "
                    "root file system in it",
                    label, image->root);
    return true;
}

/* An overlay cannot copy up the files of an owner or a group that the sandbox lacks. */
static const char *why_read_only(const struct planner *planner, const struct stat *root)
{
    const struct plan *plan = planner->plan;
    if (!planner->spec->tmp_exec)
        return "with --tmp-exec no, where a command must not run what it has written";
    if (root->st_uid != plan->identity.host_uid || root->st_gid != plan->identity.host_gid ||
        plan->identity.host_uid != plan->caller.uid)
        return "when its files or the workspace belong to another user or group";
    return NULL;
}

bool plan_image(struct planner *planner)
{
    struct plan *plan = planner->plan;
    const struct spec *spec = planner->spec;
    struct arena *arena = planner->arena;
    struct stat root;
    if (!spec->image)
        return !spec->pretends_root ||
               fail(planner->error, "%s: the uid is never 0 inside, unless --image is given too",
                    spec_origin(spec, "user").label);
    if (!check_root(planner, &root))
        return false;
    /* A sandbox inside would be told that it had dropped privileges which it still has. */
    if (spec->pretends_root && spec->nesting)
        return fail(planner->error, "the pretended root of --user 0 cannot go with --nesting");
    plan->image_read_only = why_read_only(planner, &root);
    if (spec->image_changes && plan->image_read_only)
        return fail(planner->error, "a build has to write to the image, which is read-only %s",
                    plan->image_read_only);

    if (spec->pretends_root && plan->image_read_only)
        *list_push(arena, &plan->notes) =
            arena_printf(arena, "The pretended root can install nothing: an image is read-only %s.",
                         plan->image_read_only);

    struct mount *overlay = plan->image = arena_alloc(arena, sizeof *overlay);
    *overlay = (struct mount){MOUNT_OVERLAY,
                              MOUNT_WRITABLE,
                              "/",
                              spec->image->root,
                              .options = "userxattr,volatile",
                              .origin = image_origin(planner)};
    plan->image_scratch = arena_printf(arena, "%s/discard/image-%d-%" PRIx64,
                                       plan->caller.state_dir, getpid(), (uint64_t)clock_now());
    /* Packages are large. And before 6.6 a tmpfs cannot mark a folder as replacing the image's. */
    if (!plan->image_read_only && (spec->pretends_root || !kernel_is_at_least(6, 6))) {
        overlay->upper = path_join(arena, spec->image_changes ?: plan->image_scratch, "files");
        overlay->work = path_join(arena, spec->image_changes ?: plan->image_scratch, "work");
    } else {
        overlay->flags |= MOUNT_SCRATCH;
        overlay->size = scratch_size(spec);
    }
    return true;
}

void add_image_etc(struct planner *planner)
{
    /* apt checks that it really has become another user before it downloads. */
    if (planner->spec->pretends_root && type_in_image(planner, "/etc/apt/apt.conf.d") == S_IFDIR)
        add_file(planner, "/etc/apt/apt.conf.d/00hutch", "APT::Sandbox::User \"root\";\n",
                 spec_origin(planner->spec, "user"));
}

/* The first line for an id counts. A uid that was asked for may well be one of the image's own. */
void add_image_account(struct planner *planner, const char *path, const char *line)
{
    const struct spec *spec = planner->spec;
    scoped_fd fd = type_in_image(planner, path) == S_IFREG
                       ? open_in_image(planner, path, O_RDONLY | O_NONBLOCK)
                       : -1;
    if (fd >= 0 && spec->pretends_root)
        return;
    const char *own = (fd < 0 ? NULL : read_all(planner->arena, fd, MIB, NULL)) ?: "";
    const char *end = !*own || ends_with(own, "\n") ? "" : "\n";
    add_file(planner, path,
             spec->user ? arena_printf(planner->arena, "%s%s%s", own, end, line)
                        : arena_printf(planner->arena, "%s%s%s", line, own, end),
             own_origin("system"));
}

void add_image_variables(struct planner *planner, string_list *path)
{
    struct plan *plan = planner->plan;
    struct arena *arena = planner->arena;
    const char *origin = image_origin(planner).label;
    plan_setenv(plan, arena, "PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                origin);
    plan_setenv(plan, arena, "LANG", "C.UTF-8", "system");
    if (planner->spec->image_changes)
        plan_setenv(plan, arena, "DEBIAN_FRONTEND", "noninteractive", "hutch image build");
    /* A bare name is no request for the caller's value, as it is to Docker. */
    each (variable, &planner->spec->image->env) {
        char *value = arena_strdup(arena, *variable), *name = strsep(&value, "=");
        if (*name && value && !same(name, "HUTCH"))
            plan_setenv(plan, arena, name, value, origin);
    }
    *list_push(arena, path) = plan_getenv(plan, "PATH");
    plan_setenv(plan, arena, "PATH", text_join(arena, path, ":"), origin);
}
