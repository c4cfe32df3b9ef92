#include "store/draft/choice.h"

#include <sys/stat.h>

#include "base/path.h"

bool draft_choose_method(const struct draft *draft, const struct plan *plan,
                         enum draft_method *method, struct error *error)
{
    enum draft_method wanted = plan->spec->draft_by;
    if (draft->method == DRAFT_COPY && wanted == DRAFT_OVERLAY)
        return fail(error, "draft %s is a copy and stays one; leave out --draft-by overlay",
                    draft->name);
    *method = wanted == DRAFT_AUTO ? draft->method : wanted;
    if (*method != DRAFT_AUTO)
        return true;

    /* An overlay cannot change the files of another owner or group. */
    struct stat top;
    if (stat(plan->workspace, &top) < 0)
        return fail_errno(error, "look at %s", plan->workspace);
    bool owned = top.st_uid == plan->identity.host_uid && top.st_gid == plan->identity.host_gid;
    *method = owned ? DRAFT_OVERLAY : DRAFT_COPY;
    return true;
}

bool draft_choose(struct draft_choice *choice, const struct plan *plan, struct arena *arena,
                  struct error *error)
{
    struct draft draft;
    if (!draft_peek(&draft, plan, plan->spec->draft, arena, error))
        return false;
    choice->files = path_join(arena, draft.path, "files");
    choice->work = path_join(arena, draft.path, "work");
    return draft_choose_method(&draft, plan, &choice->method, error);
}

bool draft_exists(const struct plan *plan, struct arena *arena)
{
    struct draft draft;
    struct error error;
    return !draft_peek(&draft, plan, plan->spec->draft, arena, &error) ||
           draft.method != DRAFT_AUTO;
}
