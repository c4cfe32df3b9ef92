/* The referred calls whose answer depends on more than a filter can see. */
#pragma once

#include <linux/seccomp.h>

#include "supervise/referrals.h"

enum { LET_THROUGH = -1, ASK_AGAIN = -2 };

/* Gives one of those, or the errno of a call that the kernel then does not make: 0 is a success. */
typedef int inspector(struct referrals *referrals, const struct seccomp_notif *call,
                      struct result *result);

/* NULL if the call with this number has none. */
inspector *find_inspector(int number);
