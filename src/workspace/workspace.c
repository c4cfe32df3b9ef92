#include "workspace/workspace.h"

#include "workspace/check.h"
#include "workspace/git/git.h"
#include "workspace/links/links.h"
#include "workspace/secrets/secrets.h"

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

    /* Git's index says which secrets to hide, and git inside is then told which ones are hidden. */
    struct git git = {&survey, survey.arena};
    if (!git_guard(&git, &found.nested) || !hide_secrets(&git, &found) ||
        !git_set_up_inside(&git) || !guard_names(&survey))
        return false;
    watch_path_folders(&survey, &found.packages);
    watch_autoruns(&survey, found.has_more_top_names ? NULL : &found.top_names);
    watch_guarded_entries(&survey);
    plan_hard_links(&survey, &found.packages, &found.nested);
    update_memory(&survey);
    return !survey.failed;
}
