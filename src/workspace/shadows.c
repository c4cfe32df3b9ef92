/*
 * A folder of the host's PATH may lie in the workspace, as an activated virtualenv's does. A new
 * `git` or `hutch` there would run outside, so it is set aside. See plan/programs.h.
 */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/folder.h"
#include "base/path.h"
#include "workspace/check.h"

/* False, with errno set, if the folder could not be read to its end. */
static bool list_programs(struct arena *arena, const char *path, string_list *names)
{
    scoped_folder folder;
    folder_open(&folder, AT_FDCWD, path);
    for (const struct dirent64 *entry; (entry = folder_next(&folder));)
        if (entry->d_type != DT_DIR)
            *list_push(arena, names) = arena_strdup(arena, entry->d_name);
    return !folder.failed;
}

static void guard_program(struct survey *survey, const struct path_folder *folder, const char *name)
{
    struct host_programs *programs = &survey->plan->git->programs;
    const char *key = table_get(&programs->configured, name), *hosts;
    if ((!key && !is_called_unasked(name)) ||
        shadow_of(survey->arena, programs, folder, name, &hosts) == SHADOW_NONE)
        return;
    if (is_called_unasked(name)) {
        route_freeze(survey, folder->path, name, "a program that the host runs unasked");
        /* pip and conda install these. Any other may be from a run that was never reviewed. */
        if (!folder->is_conda && !starts_with(name, "hutch"))
            survey_note(survey, "The host runs %s/%s in place of %s. Remove it unless it is yours.",
                        folder->path, name, hosts);
    } else if (is_changed_for_good(survey, folder->path)) {
        survey_note(survey,
                    "Git on the host may run code that a command writes: its setting %s runs %s, "
                    "which it finds in %s. Have it name a program outside, or use a draft.",
                    key, name, folder->path);
    }
}

static void watch_folder(struct survey *survey, const char *spelled, size_t position)
{
    struct arena *arena = survey->arena;
    struct host_programs *programs = &survey->plan->git->programs;
    each (known, &programs->folders)
        if (same(known->spelled, spelled))
            return;
    struct walk route = route_find(survey, "/", spelled);
    if (!is_open(survey, route.path) && !route_is_tainted(survey, &route))
        return;

    struct path_folder *folder = list_push(arena, &programs->folders);
    *folder = (struct path_folder){spelled, route.path, position};
    folder->is_conda = access(path_join(arena, route.path, "../conda-meta"), F_OK) == 0;
    string_list names = {0};
    if (route.type == S_IFDIR && !list_programs(arena, route.path, &names))
        survey_check_errno(survey, route.path);
    each (name, &names) {
        table_add(arena, &folder->names, *name);
        guard_program(survey, folder, *name);
    }
}

/* Whether this entry is, or leads through a link to, a place that a command may write to. */
static bool may_be_open(struct survey *survey, const char *entry)
{
    if (is_tainted(survey->planner, entry))
        return true;
    /* Under WSL, Windows' folders in /mnt are many and slow. */
    if (is_one_of(entry, "/usr/* /bin /sbin /mnt/c/*"))
        return false;
    scoped_fd direct = open_direct(AT_FDCWD, entry, O_PATH, 0);
    return direct < 0 && errno != ENOENT;
}

void watch_path_folders(struct survey *survey, const string_list *packages)
{
    struct arena *arena = survey->arena;
    const struct caller *caller = &survey->plan->caller;
    string_list *path = &survey->plan->git->programs.path;
    /* An empty entry means the current folder. */
    char *rest = arena_strdup(arena, env_get(caller->env, "PATH") ?: "/usr/bin");
    for (const char *entry; (entry = strsep(&rest, ":"));)
        *list_push(arena, path) = path_clean(arena, path_join(arena, caller->cwd, entry));

    each (folder, &survey->hook_path)
        watch_folder(survey, *folder, 0);
    /* Another terminal may have the virtualenv activated, and `npm run` puts its folder first. */
    each (folder, packages) {
        const char *name = path_below(*folder, survey->workspace);
        if (!strchr(name, '/'))
            watch_folder(survey,
                         path_join(arena, *folder, same(name, "node_modules") ? ".bin" : "bin"), 0);
    }
    for (size_t i = 0; i < path->count; i++)
        if (may_be_open(survey, path->items[i]))
            watch_folder(survey, path->items[i], i);
}

/* A folder that can be entered but not listed still serves its programs. */
static bool list_even_if_closed(struct check *check, const char *path, string_list *names)
{
    if (list_programs(check->arena, path, names))
        return true;
    scoped_fd dir = errno == EACCES ? open_direct(AT_FDCWD, path, O_PATH, 0) : -1;
    return dir >= 0 && open_up(check->arena, dir) && list_programs(check->arena, path, names);
}

static void check_names(struct check *check, const struct path_folder *folder)
{
    enum { MOST_NAMED = 8 };
    struct arena *arena = check->arena;
    string_list names = {0}, plausible = {0};
    size_t count = 0;
    if (!list_even_if_closed(check, folder->path, &names))
        result_note(check->result, "Cannot check %s for programs that hide the host's: %s.",
                    folder->path, strerror(errno));
    each (name, &names) {
        const char *hosts;
        enum shadow shadow =
            table_get(&folder->names, *name)
                ? SHADOW_NONE
                : shadow_of(arena, &check->plan->git->programs, folder, *name, &hosts);
        if (shadow == SHADOW_FOREIGN)
            set_aside(check, path_join(arena, folder->path, *name),
                      arena_printf(arena, "the host would run it in place of %s", hosts));
        else if (shadow == SHADOW_PLAUSIBLE && ++count <= MOST_NAMED + 1)
            *list_push(arena, &plausible) = count <= MOST_NAMED ? *name : "and more";
    }
    if (plausible.count)
        result_note(check->result, "New in %s, and run on the host in place of its own: %s.",
                    folder->path, text_join(arena, &plausible, ", "));
}

static void check_folder(struct check *check, struct path_folder folder)
{
    struct walk route = walk_path(check->arena, "/", folder.spelled);
    /* The host's shell would find programs there as soon as the folder above is opened again. */
    scoped_fd closed = route.error == EACCES && is_in_writable_mount(check, route.reached)
                           ? open_direct(AT_FDCWD, route.reached, O_PATH, 0)
                           : -1;
    if (closed >= 0 && open_up(check->arena, closed))
        route = walk_path(check->arena, "/", folder.spelled);

    if (!same(route.path, folder.path) && !is_in_writable_mount(check, route.path)) {
        each (link, &route.links) {
            if (is_in_writable_mount(check, *link)) {
                set_aside(check, *link, "it leads the host's PATH to another folder");
                return;
            }
        }
    }
    if (route.type != S_IFDIR || !is_in_writable_mount(check, route.path))
        return;
    /* Nothing is known of what another folder held before. */
    if (!same(route.path, folder.path))
        folder = (struct path_folder){folder.spelled, route.path, folder.position};
    check_names(check, &folder);
}

void check_path_folders(struct check *check)
{
    each (folder, &check->plan->git->programs.folders)
        if (!is_drafted(check, folder->path))
            check_folder(check, *folder);
}
