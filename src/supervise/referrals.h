/* The system calls that the filter refers to the supervisor: it answers them, and takes note. */
#pragma once

#include "report/why/why.h"
#include "sandbox/filter/calls.h"
#include "sandbox/filter/filter.h"
#include "sandbox/sandbox.h"
#include "supervise/loop.h"
#include "supervise/renames.h"

struct referrals {
    const struct plan *plan;
    const struct sandbox *sandbox;
    struct limits *limits;
    struct arena *arena;
    struct filter_request filter;
    call_list calls; /* read at the first referral, which most runs never make */
    struct renames renames;

    /* A call whose answer waits for a helper. Meanwhile the kernel keeps the others in line. */
    bool is_holding;
    struct seccomp_notif held;
    int held_listener;
    int64_t asked; /* when the latest call came */
};

/* What the calls of one job have shown. It lives in the arena of that job's result. */
struct observed {
    struct why why;
    const char *declined; /* the first call that got ENOSYS */
};

/* Answers one call. `listener` must have POLLIN. The last two are NULL if the job has ended. */
void referrals_answer(struct referrals *referrals, int listener, struct observed *observed,
                      struct result *result);

/* These two answer the call that is held, once they can. */
void referrals_watch(const struct referrals *referrals, struct loop *loop);
void referrals_serve(struct referrals *referrals);

void referrals_close(struct referrals *referrals);

/* When the result has its status: adds what matters only then, and starts afresh. */
void referrals_report(const struct referrals *referrals, struct observed *observed,
                      struct result *result);
