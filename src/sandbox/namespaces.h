/* The kernel frees namespaces some time after their last use, so a busy host can run out. */
#pragma once

#include "base/error.h"

/* After a failure: true if errno says that they ran out, and it has waited for another attempt. */
bool wait_for_namespaces(int *attempts);

/* Like fail_errno, and explains running out. */
bool fail_namespaces(struct error *error, const char *action);

/* unshare, with those further attempts. */
bool make_namespace(int flag, const char *action, struct error *error);
