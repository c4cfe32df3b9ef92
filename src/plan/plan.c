#include "plan/plan.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"

void context_add_output(struct context *context, struct arena *arena, int fd)
{
    struct stat status;
    const char *path = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink
                           ? read_link(arena, AT_FDCWD, arena_printf(arena, "/proc/self/fd/%d", fd))
                           : NULL;
    if (path && !list_has(&context->own_outputs, path))
        *list_push(arena, &context->own_outputs) = path;
}

struct context context_here(struct arena *arena, const struct invocation *invocation)
{
    char cwd[PATH_MAX];
    struct context context = {invocation->command, environ,
                              getcwd(cwd, sizeof cwd) ? arena_strdup(arena, cwd) : NULL, "/",
                              !invocation->quiet && !invocation->json};
    if (invocation->json)
        context_add_output(&context, arena, STDOUT_FILENO);
    context_add_output(&context, arena, STDERR_FILENO);
    return context;
}

static struct variable *find_variable(const struct plan *plan, const char *name)
{
    each (variable, &plan->env)
        if (same(variable->name, name))
            return variable;
    return NULL;
}

void plan_setenv(struct plan *plan, struct arena *arena, const char *name, const char *value,
                 const char *origin)
{
    struct variable *variable = find_variable(plan, name);
    if (!variable)
        variable = list_push(arena, &plan->env);
    /* Copied, because init wipes the environment that hutch was started with. */
    *variable = (struct variable){arena_strdup(arena, name), arena_strdup(arena, value), origin};
}

const char *plan_getenv(const struct plan *plan, const char *name)
{
    const struct variable *variable = find_variable(plan, name);
    return variable ? variable->value : NULL;
}

char **plan_envp(const struct plan *plan, struct arena *arena)
{
    char **envp = arena_alloc(arena, (plan->env.count + 1) * sizeof *envp), **next = envp;
    each (variable, &plan->env) {
        *next = arena_alloc(arena, strlen(variable->name) + strlen(variable->value) + sizeof "=");
        stpcpy(stpcpy(stpcpy(*next++, variable->name), "="), variable->value);
    }
    return envp;
}

bool plan_is_in_stored_image(const struct plan *plan, const char *path)
{
    return starts_with(path_below(path, plan->caller.images_dir) ?: "", "trees/");
}

bool mount_covers(enum mount_kind kind)
{
    return kind <= MOUNT_DATA || kind == MOUNT_FREEZE || kind == MOUNT_THAW || kind == MOUNT_HIDE;
}

bool mount_is_prepared(const struct mount *mount)
{
    return !mount->below && (mount->flags & MOUNT_PREPARED || mount->kind == MOUNT_DIRECTORY ||
                             mount->kind == MOUNT_FILE || mount->kind == MOUNT_SYMLINK);
}

void plan_finish(struct plan *plan, struct arena *arena)
{
    struct table tops = {0}, obstacles = {0};
    each (mount, &plan->mounts) {
        struct mount *below = table_get_above(&tops, mount->dest);
        mount->below = below;
        mount->has_plain_way = !table_get_above(&obstacles, mount->dest);
        if (mount->has_plain_way && mount->kind != MOUNT_TMPFS && mount->kind != MOUNT_DIRECTORY)
            table_put(arena, &obstacles, mount->dest, mount);
        if (!mount_covers(mount->kind))
            continue;
        if (below && same(below->dest, mount->dest))
            below->is_covered = true;
        table_put(arena, &tops, mount->dest, mount);
    }
}

const struct mount *plan_mount_at(const struct plan *plan, const char *path)
{
    const struct mount *found = NULL;
    each (mount, &plan->mounts)
        if (mount_covers(mount->kind) && path_within(path, mount->dest) &&
            (!found || path_within(mount->dest, found->dest)))
            found = mount;
    return found;
}
