#include "workspace/secrets/hide.h"

#include "base/path.h"

enum { MAX_HIDDEN = 10000 };

bool is_hidden(const struct hider *hider, const char *path)
{
    return table_get_above(&hider->hidden, path) != NULL;
}

bool hide(struct hider *hider, struct hiding hiding)
{
    struct survey *survey = hider->survey;
    struct repository *repository = hiding.repository;
    if (is_hidden(hider, hiding.path) ||
        !guard_hide(survey->planner, hiding.path, hiding.rule, hiding.origin))
        return true;
    if (survey->plan->hidden.count == MAX_HIDDEN)
        return fail(survey->planner->error,
                    "there are more than %d files to hide, such as %s; hide their folder instead",
                    MAX_HIDDEN, hiding.path);

    *list_push(survey->arena, &survey->plan->hidden) = hiding.path;
    table_add(survey->arena, &hider->hidden, hiding.path);
    if (repository) {
        *list_push(survey->arena, &repository->hidden) = path_below(hiding.path, repository->top);
        repository->hides_tracked |= hiding.tracked;
    }
    return true;
}
