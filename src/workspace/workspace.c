#include "workspace/workspace.h"

#include <fcntl.h>

#include "base/path.h"
#include "base/text.h"
#include "plan/autorun.h"
#include "spec/places.h"
#include "workspace/git/git.h"
#include "workspace/secrets/secrets.h"

static void load_memory(struct survey *survey)
{
    struct plan *plan = survey->plan;
    const char *state =
        place_workspace_state(survey->arena, plan->caller.state_dir, plan->workspace);
    plan->git->memory.file = path_join(survey->arena, state, "search");
    if (!memory_load(&survey->old_memory, survey->arena, plan->git->memory.file))
        survey_check_errno(survey, plan->git->memory.file);
}

static void update_memory(struct survey *survey)
{
    /* Below this, searching again is cheaper than writing the file. */
    enum { EFFORT_WORTH_SAVING = 200 };
    struct memory_update *update = &survey->plan->git->memory;
    const string_list *old = &survey->old_memory.known, *new = &survey->new_memory.known;
    update->is_needed = old->count != new->count;
    for (size_t i = 0; i < old->count && !update->is_needed; i++)
        update->is_needed = !same(old->items[i], new->items[i]);
    if (update->is_needed || survey->effort >= EFFORT_WORTH_SAVING)
        update->bytes = memory_format(&survey->new_memory, survey->arena, &update->size);
}

static void watch_autorun_files(struct survey *survey, const string_list *dot_names)
{
    struct arena *arena = survey->arena;
    if (!list_has(dot_names, ".git"))
        watch(survey, WATCH_NOTED, path_join(arena, survey->workspace, ".git"),
              "git runs its hooks and what its configuration says");
    autorun_list rows = autorun_load(arena);
    each (row, &rows) {
        if (!row->why)
            continue;
        const char *path =
            path_join(arena, path_join(arena, survey->workspace, row->name), row->file);
        watch(survey, WATCH_NOTED, path, row->why)->before =
            list_has(dot_names, row->name) ? stamp_at(AT_FDCWD, path) : (struct stamp){0};
    }
}

bool plan_workspace_guards(struct planner *planner)
{
    struct plan *plan = planner->plan;
    struct survey survey = {planner, plan, planner->arena,
                            plan->workspace ? plan->workspace : "/dev/null"};
    plan->git = arena_alloc(survey.arena, sizeof *plan->git);
    secret_names_load(&survey.names, survey.arena);
    each (rule, &planner->rules)
        if (rule->path)
            table_add(survey.arena, &survey.named, rule->path);

    struct found found = {0};
    if (plan->workspace) {
        load_memory(&survey);
        if (!search_workspace(&survey, &found))
            return false;
        watch_autorun_files(&survey, &found.dot_names);
    }

    /* Git's index says which secrets to hide, and git inside is then told which ones are hidden. */
    struct git git = {&survey, survey.arena};
    if (!git_guard(&git, &found.nested) || !hide_secrets(&git, &found) || !git_set_up_inside(&git))
        return false;
    if (plan->workspace)
        update_memory(&survey);
    return !survey.failed;
}
