/* --why: the paths that a command was refused, and the few flags that would allow them. */
#pragma once

#include <linux/seccomp.h>

#include "sandbox/sandbox.h"

struct why;

struct why *why_open(const struct plan *plan, struct arena *arena);

/* A call of the `paths` group in profiles/syscalls.list, which waits until this returns. */
void why_observe(struct why *why, const struct sandbox *sandbox, int referrals,
                 const struct seccomp_notif *call);

/* Moves what was seen since the last call into the result. */
void why_report(struct why *why, struct result *result);
