/* The kernel frees namespaces some time after their last use, so a busy host can run out of them.
 */
#pragma once

#include "base/error.h"

struct patience {
    int attempts;
};

/* After a failure: true if errno says that they ran out, and it has waited for another attempt. */
bool wait_for_namespaces(struct patience *patience);

/* Like fail_errno, and explains running out. */
bool fail_namespaces(struct error *error, const char *action);

/* unshare, with that patience. */
bool make_namespace(int flag, const char *action, struct error *error);
