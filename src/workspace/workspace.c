#include "workspace/workspace.h"

#include <fcntl.h>

#include "base/path.h"
#include "base/text.h"
#include "plan/autorun.h"
#include "workspace/git/git.h"
#include "workspace/secrets/secrets.h"

static void watch_autorun_files(struct survey *survey, const struct found *found)
{
    const string_list *names = &found->top_names;
    struct arena *arena = survey->arena;
    if (!list_has(names, ".git") &&
        !(found->has_more_top_names && may_exist(path_join(arena, survey->workspace, ".git"))))
        watch(survey, WATCH_NOTED, path_join(arena, survey->workspace, ".git"),
              "git runs its hooks and what its configuration says");
    autorun_list rows = autorun_load(arena);
    each (row, &rows) {
        if (!row->why)
            continue;
        const char *path =
            path_join(arena, path_join(arena, survey->workspace, row->name), row->file);
        watch(survey, WATCH_NOTED, path, row->why)->before =
            found->has_more_top_names || list_has(names, row->name) ? stamp_at(AT_FDCWD, path)
                                                                    : (struct stamp){0};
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
    if (!find_secrets(&survey, &found))
        return false;
    if (plan->workspace)
        watch_autorun_files(&survey, &found);

    /* Git's index says which secrets to hide, and git inside is then told which ones are hidden. */
    struct git git = {&survey, survey.arena};
    if (!git_guard(&git, &found.nested) || !hide_secrets(&git, &found) || !git_set_up_inside(&git))
        return false;
    update_memory(&survey);
    return !survey.failed;
}
