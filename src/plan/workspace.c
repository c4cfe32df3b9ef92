#include "plan/workspace.h"

#include "base/path.h"

bool git_plan_guards(const struct git_plan *git, const char *path)
{
    each (frozen, &git->frozen)
        if (path_within(path, *frozen))
            return true;
    each (watch, &git->watches)
        if (watch->kind == WATCH_ABSENT && path_within(path, watch->path))
            return true;
    return false;
}
