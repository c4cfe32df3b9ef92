/* Which changes could make the host run code that nobody asked it to run. */
#include <fcntl.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/workspace.h"
#include "store/draft/changes.h"

struct guarded {
    const char *path, *reason;
};

struct rules {
    struct view *view;
    const struct plan *plan;

    /* what the host's own set-up leads to, whether it exists or not */
    LIST(struct guarded) guarded;
};

void change_hold(struct view *view, struct change *change, const char *end, const char *reason)
{
    change->class = CHANGE_HELD;
    change->held_at = arena_strndup(view->arena, change->path, (size_t)(end - change->path));
    change->held_for = reason;
}

static bool hold_by_name(const struct rules *rules, struct change *change)
{
    const char *end;
    const struct autorun *row = autorun_find(&rules->plan->git->autoruns, change->path, &end);
    if (row)
        change_hold(rules->view, change, end, row->what);
    return row != NULL;
}

/* A link in the place of a folder of the PATH, or above it, would bring any program. */
static bool hold_shadow(const struct rules *rules, struct change *change)
{
    struct arena *arena = rules->view->arena;
    const struct host_programs *programs = &rules->plan->git->programs;
    mode_t mode = change->after.mode;
    if (!programs->folders.count || !mode || S_ISDIR(mode))
        return false;
    const char *path = path_join(arena, rules->plan->workspace, change->path), *hosts;
    const char *name = path_name(path), *parent = path_parent(arena, path);
    each (folder, &programs->folders) {
        if ((S_ISLNK(mode) &&
             (path_within(folder->path, path) || path_within(folder->spelled, path))) ||
            (same(folder->path, parent) && !table_get(&folder->names, name) &&
             shadow_of(arena, programs, folder, name, &hosts) == SHADOW_FOREIGN)) {
            change_hold(rules->view, change, strchr(change->path, '\0'),
                        "hides a program on the host's PATH");
            return true;
        }
    }
    return false;
}

static bool hold_guarded(const struct rules *rules, struct change *change)
{
    each (guarded, &rules->guarded) {
        /* A link above the path would let the draft choose what is there. */
        bool leads_there = S_ISLNK(change->after.mode) && lies_in(guarded->path, change->path);
        if (!leads_there && !lies_in(change->path, guarded->path))
            continue;
        change_hold(rules->view, change,
                    change->path + strlen(leads_there ? change->path : guarded->path),
                    guarded->reason);
        return true;
    }
    return false;
}

static void classify(const struct rules *rules, struct change *change)
{
    const char *rest = in_git_folder(change->path), *end = strchr(change->path, '\0');
    if (change->class == CHANGE_HELD || hold_guarded(rules, change) || rest ||
        hold_by_name(rules, change) || hold_shadow(rules, change))
        return;
    /* With a HEAD, a plain folder can pass for a bare repository and bring its configuration. */
    if (same(path_name(change->path), "HEAD") && change->after.mode && !S_ISDIR(change->after.mode))
        change_hold(rules->view, change, end, "could make its folder a repository");
}

static void add_guarded(struct rules *rules, const char *host_path, const char *reason)
{
    const char *path = path_below(host_path, rules->view->draft->workspace);
    /* A git folder is frozen as a whole under --git ro, and has rules of its own here. */
    if (path && *path && !in_git_folder(path))
        *list_push(rules->view->arena, &rules->guarded) = (struct guarded){path, reason};
}

static void find_guarded(struct rules *rules, const struct plan *plan)
{
    struct arena *arena = rules->view->arena;
    each (frozen, &plan->git->frozen)
        add_guarded(rules, *frozen, "git's hooks or configuration");
    each (watch, &plan->git->watches)
        if (watch->kind == WATCH_ABSENT)
            add_guarded(rules, watch->path, "git's hooks or configuration");

    /* The host's .envrc, say, may be a link to a file with a harmless name. */
    const string_list *names = &plan->git->autorun_watches.items->names;
    autorun_files files = autorun_files_in(arena, &plan->git->autoruns, plan->workspace, names);
    each (row, &plan->git->autoruns)
        if (!row->why)
            *list_push(arena, &files) =
                (struct autorun_file){path_join(arena, plan->workspace, row->path), row};
    each (file, &files) {
        const char *target = real_path(arena, file->path);
        if (target && !same(target, file->path))
            add_guarded(rules, target, file->row->what);
    }
}

void changes_hold(struct changes *changes, struct view *view, const struct plan *plan)
{
    struct rules rules = {view, plan};
    find_guarded(&rules, plan);
    each (change, &changes->list)
        if (change->secret)
            change_hold(view, change, strchr(change->path, '\0'), "replaces a hidden file");
    changes_hold_git(changes, view);
    each (change, &changes->list)
        classify(&rules, change);

    /* What is in a new directory cannot arrive without it. */
    each (change, &changes->list)
        for (size_t i = 1; change->secret && S_ISDIR(change->after.mode) && i <= change->inner; i++)
            change_hold(view, change + i, change[i].path + strlen(change->path), change->held_for);
}
