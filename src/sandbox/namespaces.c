#include "sandbox/namespaces.h"

#include <errno.h>
#include <sched.h>

#include "base/clock.h"

bool wait_for_namespaces(int *attempts)
{
    enum { ATTEMPTS = 44 }; /* about a second in all */
    if (errno != ENOSPC || ++*attempts > ATTEMPTS)
        return false;
    struct timespec pause = clock_timespec(*attempts * MILLISECOND);
    nanosleep(&pause, NULL);
    return true;
}

bool fail_namespaces(struct error *error, const char *action)
{
    if (errno != ENOSPC)
        return fail_as(error, ERROR_FIRST_NAMESPACES, "%s", action);
    fail(error, "cannot %s: the kernel has no more of them for this user", action);
    error->kind = ERROR_FIRST_NAMESPACES;
    error->code = ENOSPC;
    return false;
}

bool make_namespace(int flag, const char *action, struct error *error)
{
    for (int attempts = 0; unshare(flag) < 0;) {
        if (!wait_for_namespaces(&attempts)) {
            fail_namespaces(error, action);
            error->kind = ERROR_LATER_NAMESPACE;
            return false;
        }
    }
    return true;
}
