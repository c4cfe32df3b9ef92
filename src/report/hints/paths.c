#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "plan/credentials.h"
#include "report/hints/hints.h"

enum { MAX_STEPS = 12 }; /* from link to link, and from script to interpreter */

const struct mount *supplier_of(const struct plan *plan, const char *path)
{
    struct plan earlier = *plan;
    const struct mount *mount;
    while ((mount = plan_mount_at(&earlier, path)) && mount->kind == MOUNT_FREEZE)
        earlier.mounts.count = (size_t)(mount - plan->mounts.items);
    return mount;
}

bool is_blank(const struct plan *plan, const struct mount *mount)
{
    return !mount || mount->kind == MOUNT_TMPFS || mount->origin.kind == ORIGIN_CACHE ||
           (mount->kind == MOUNT_BIND && same(mount->dest, plan->home) &&
            path_within(mount->source, plan->caller.state_dir));
}

static bool is_inside(const struct plan *plan, const char *path)
{
    each (mount, &plan->mounts)
        if (same(mount->dest, path))
            return true;
    return !is_blank(plan, supplier_of(plan, path));
}

static bool has(struct arena *arena, const char *folder, const char *name)
{
    return access(path_join(arena, folder, name), F_OK) == 0;
}

const char *environment_of(struct arena *arena, const char *path)
{
    const char *found = NULL;
    for (const char *dir = path; !same(dir, "/"); dir = path_parent(arena, dir)) {
        if (has(arena, dir, "conda-meta") || has(arena, dir, "pyvenv.cfg"))
            return dir;
        /* The outermost, since pnpm keeps each package in one of its own. */
        found = same(path_name(dir), "node_modules") ? dir : found;
    }
    return found;
}

/* Showing it must not show the home, all of /tmp, or the folder of all projects. */
static bool is_narrow(struct arena *arena, const struct plan *plan, const char *folder)
{
    each (mount, &plan->mounts)
        if (mount->kind == MOUNT_TMPFS && path_within(mount->dest, folder))
            return false;
    return !exposes_credential(arena, &plan->caller, folder) &&
           !(plan->workspace && path_within(plan->workspace, folder));
}

/* A program in PREFIX/bin is of little use without PREFIX/lib. */
static const char *part_to_show(struct arena *arena, const struct plan *plan, const char *program)
{
    const char *folder = path_parent(arena, program), *prefix = path_parent(arena, folder);
    const char *whole = environment_of(arena, folder);
    if (!whole && ends_with(folder, "bin") && has(arena, prefix, "lib"))
        whole = prefix;
    return whole && is_narrow(arena, plan, whole) ? whole
           : is_narrow(arena, plan, folder)       ? folder
                                                  : program;
}

/* Where a link points, or the interpreter that a script names; or NULL. */
static const char *next_program(struct arena *arena, const char *program)
{
    const char *target = read_link(arena, AT_FDCWD, program);
    if (target)
        return path_join(arena, path_parent(arena, program), target);
    char line[PATH_MAX] = "";
    scoped_fd fd = open_direct(AT_FDCWD, program, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (fd < 0 || pread(fd, line, sizeof line - 1, 0) < 0 || !starts_with(line, "#!"))
        return NULL;
    const char *name = line + strlen("#!") + strspn(line + strlen("#!"), " \t");
    return *name == '/' ? arena_strndup(arena, name, strcspn(name, " \t\n")) : NULL;
}

const char *options_for_program(struct arena *arena, const struct plan *plan, const char *program)
{
    /* The host's programs are built for the host's libraries. */
    if (plan->image)
        return NULL;
    string_list parts = {0}, options = {0};
    for (int step = 0; program && step < MAX_STEPS; step++) {
        const char *folder = real_path(arena, path_parent(arena, program));
        struct stat status;
        if (!folder || stat(program, &status) < 0 || !S_ISREG(status.st_mode) ||
            access(program, X_OK) < 0)
            return NULL;
        const char *real = path_join(arena, folder, path_name(program));
        if (is_credential(arena, &plan->caller, real))
            return NULL;

        bool is_shown = is_inside(plan, real);
        each (part, &parts)
            is_shown |= path_within(real, *part);
        if (!is_shown) {
            const char *part = *list_push(arena, &parts) = part_to_show(arena, plan, real);
            *list_push(arena, &options) = arena_printf(arena, "--ro %s", text_quote(arena, part));
        }
        /* Shown to another hutch, hutch itself would only get as far as the next wall. */
        if (!is_shown && same(real, real_path(arena, "/proc/self/exe") ?: "") && !plan->nesting &&
            plan->identity.host_uid != 0)
            *list_push(arena, &options) = "--nesting yes";
        program = next_program(arena, real);
    }
    return options.count ? text_join(arena, &options, " ") : NULL;
}

static bool is_named_by_rule(const struct plan *plan, const char *path)
{
    each (mount, &plan->mounts)
        if (mount->rule && mount->source && same(mount->source, path))
            return true;
    return false;
}

/* One of its nodes is of no use without the others, and without its driver's files. */
static bool is_gpu(const char *device)
{
    return starts_with(device, "/dev/nvidia") ||
           path_matches(device, "/dev/kfd /dev/dxg /dev/dri/");
}

void hint_at_special_file(const struct plan *plan, const char *path, struct result *result)
{
    scoped_arena arena = {0};
    struct stat status;
    const char *real =
        path_within(path, "/proc") || path_within(path, "/dev/fd") || starts_with(path, "/dev/std")
            ? NULL
            : real_path(&arena, path);
    if (!real || stat(real, &status) < 0 || is_named_by_rule(plan, real))
        return;

    const char *quoted = text_quote(&arena, path);
    /* One that is younger than the job is the command's own, in a folder that both can see. */
    bool is_older = stamp_of(&status).changed < file_time_ago(result->duration);
    if (S_ISSOCK(status.st_mode) && is_older && (result->exit_code || !is_inside(plan, real)) &&
        access(real, W_OK) == 0)
        result_block(
            result, WALL_PATH, arena_printf(&arena, "%s is a socket of the host's", quoted),
            is_credential(&arena, &plan->caller, path) || is_credential(&arena, &plan->caller, real)
                ? NULL
                : arena_printf(&arena, "--socket %s", quoted));
    if ((S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) && !is_inside(plan, real) &&
        access(real, R_OK) == 0)
        result_block(result, WALL_PATH,
                     arena_printf(&arena, "%s is a device of the host's", quoted),
                     S_ISBLK(status.st_mode) ? NULL
                     : is_gpu(real)          ? "--gpu"
                                             : arena_printf(&arena, "--device %s", quoted));
}
