/* A note for each file of profiles/autorun.list that a job has added or changed. */
#include <fcntl.h>

#include "base/files.h"
#include "base/path.h"
#include "workspace/check.h"

/* It follows links, since a tool would, and the target may have a harmless name. */
static struct stamp stamp_of_target(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? stamp_of(&status) : (struct stamp){0};
}

static string_list names_in(struct arena *arena, const char *folder)
{
    string_list names = {0};
    list_directory(arena, AT_FDCWD, folder, &names);
    return names;
}

static void watch_folder(struct survey *survey, const char *folder, const string_list *names)
{
    struct arena *arena = survey->arena;
    struct autorun_watch *added = list_push(arena, &survey->plan->git->autorun_watches);
    struct stamp stamp = stamp_at(AT_FDCWD, folder);
    added->folder = folder;
    added->stamp = stamp_is_settled(stamp) ? stamp : (struct stamp){0};
    added->names = names ? *names : names_in(arena, folder);
    autorun_files files =
        autorun_files_in(arena, &survey->plan->git->autoruns, folder, &added->names);
    each (file, &files) {
        struct stamp *before = arena_alloc(arena, sizeof *before);
        *before = stamp_of_target(file->path);
        table_put(arena, &added->before, file->path, before);
    }
}

/* direnv, mise and the agents look in the current folder, and in each one above it. */
void watch_autoruns(struct survey *survey, const string_list *top_names)
{
    const char *top = survey->workspace;
    if (!survey->plan->workspace)
        return;
    survey->plan->git->autoruns = autorun_load(survey->arena);
    watch_folder(survey, top, top_names);
    for (const char *dir = survey->plan->caller.cwd; path_within(dir, top) && !same(dir, top);
         dir = path_parent(survey->arena, dir))
        watch_folder(survey, dir, NULL);
    if (!list_has(&survey->plan->git->autorun_watches.items->names, ".git"))
        watch(survey, WATCH_NOTED, path_join(survey->arena, top, ".git"),
              "git runs its hooks and what its configuration says");
}

static void check_folder(struct check *check, const struct autorun_watch *watch)
{
    enum { MOST_NOTES_FOR_A_ROW = 8 };
    bool has_same_names = stamp_same(stamp_at(AT_FDCWD, watch->folder), watch->stamp);
    string_list names = has_same_names ? watch->names : names_in(check->arena, watch->folder);
    autorun_files files =
        autorun_files_in(check->arena, &check->plan->git->autoruns, watch->folder, &names);

    const struct autorun *last_row = check->plan->git->autoruns.items;
    size_t notes = 0;
    each (file, &files) {
        const struct stamp *before = table_get(&watch->before, file->path);
        struct stamp now = stamp_of_target(file->path);
        if (!now.inode || (before && stamp_same(now, *before)) || is_drafted(check, file->path))
            continue;
        notes = file->row == last_row ? notes + 1 : 1;
        last_row = file->row;
        if (notes <= MOST_NOTES_FOR_A_ROW)
            result_note(check->result, "%s %s%s. Read it before you go on: %s.", file->path,
                        before && before->inode ? "changed during the run" : "is new",
                        notes == MOST_NOTES_FOR_A_ROW ? ", and more may be beside it" : "",
                        file->row->why);
    }
}

void check_autoruns(struct check *check)
{
    each (watch, &check->plan->git->autorun_watches)
        check_folder(check, watch);
}
