/* The search as a step of the survey: what it recalls first, and what it leaves for later runs. */
#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "spec/places.h"
#include "workspace/secrets/secrets.h"

/* What an earlier run found counts even if the search no longer gets there. */
static void add_known(struct survey *survey, struct search *search, const char *name)
{
    struct found *found = search->found;
    const char *path = path_join(search->arena, survey->workspace, name), *reached = path;
    if (table_get(&found->listed, path))
        return;

    scoped_fd fd = -1;
    while ((fd = open_direct(AT_FDCWD, reached, O_PATH | O_NOFOLLOW, 0)) < 0 && errno == EACCES)
        reached = path_parent(search->arena, reached);
    if (fd < 0)
        survey_check_errno(survey, reached);
    else if (reached == path)
        search_add(search, same(path_name(name), ".git") ? &found->nested : &found->secrets, path);
    else {
        /* It is hidden with the closed folder, and must still be known when that opens again. */
        search_add(search, &found->closed, reached);
        survey_remember(survey, path);
    }
}

/* By these a draft can tell later that the host has not put another folder in their place. */
static void list_folders(struct survey *survey)
{
    each (tree, &survey->new_memory.trees)
        if (same(tree->root, survey->workspace))
            each (folder, &tree->folders)
                *list_push(survey->arena, &survey->plan->git->folders) =
                    (struct known_folder){(*folder)->text, (*folder)->stamp.inode};
}

bool find_secrets(struct survey *survey, struct found *found)
{
    struct plan *plan = survey->plan;
    struct arena *arena = survey->arena;
    const char *state = plan->caller.state_dir;
    const char *file = plan->git->memory.file = path_join(
        arena, plan->workspace ? place_workspace_state(arena, state, plan->workspace) : state,
        "search");
    if (!memory_load(&survey->old_memory, arena, file))
        survey_check_errno(survey, file);

    /* Even with --secrets show, git's guards need the repositories in the workspace. */
    struct search search = {plan,
                            arena,
                            survey->planner->error,
                            &survey->names,
                            &survey->old_memory,
                            found,
                            plan->workspace && plan->context->may_assume};
    if ((plan->workspace && !search_workspace(&search)) ||
        (plan->spec->secrets == SECRETS_HIDE && !search_shown_folders(&search, survey->planner)))
        return false;
    each (name, &survey->old_memory.known)
        add_known(survey, &search, *name);
    if (search.has_assumed) {
        plan->git->memory.assumed = survey->old_memory.bytes;
        plan->git->memory.assumed_size = survey->old_memory.size;
    }
    each (venv, &found->venvs)
        *list_push(arena, &survey->planner->venvs) = *venv;
    survey->new_memory.trees = survey->old_memory.trees;
    if (survey->plan->spec->draft)
        list_folders(survey);
    survey->effort += search.effort;
    return true;
}

void update_memory(struct survey *survey)
{
    struct memory_update *update = &survey->plan->git->memory;
    const struct memory *old = &survey->old_memory, *new = &survey->new_memory;
    update->has_written_files = new->written.count;
    bool differs = old->known.count != new->known.count || old->written.count != new->written.count;
    for (size_t i = 0; i < old->known.count && !differs; i++)
        differs = !same(old->known.items[i], new->known.items[i]);
    if (differs || survey->effort >= EFFORT_WORTH_SAVING)
        update->bytes = memory_format(new, survey->arena, &update->size);
}
