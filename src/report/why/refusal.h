/* What the parts of --why share. */
#pragma once

#include <linux/seccomp.h>

#include "plan/plan.h"
#include "spec/result.h"

/* why_calls.c */

enum intent {
    INTENT_READ,   /* or look at, or run */
    INTENT_CHANGE, /* the file's contents or mode */
    INTENT_WRITE,  /* change it, or create it if it is missing */
    INTENT_CREATE,
    INTENT_REMOVE,
};

/* One path that a call names. */
struct attempt {
    const char *path; /* inside and absolute, but with its links and ".." */
    enum intent intent;
    bool follow; /* a link at its end */
};
typedef LIST(struct attempt) attempt_list;

/*
 * Reads the paths out of the calling process, which can change them again before the kernel looks.
 * That is why they are only ever advice, and decide nothing.
 */
attempt_list why_decode(struct arena *arena, const struct seccomp_notif *call);

/* why_flags.c */

struct refusal {
    const char *path;   /* inside */
    const char *source; /* on the host */
    bool write, read_only, folder;
    bool undone;        /* the command went on to make the path for itself */
    const char *remedy; /* "--git rw", say; "" if there is none; NULL for --ro or --rw */
};
typedef LIST(struct refusal) refusal_list;

void why_suggest(const struct plan *plan, const refusal_list *refusals, struct result *result);
