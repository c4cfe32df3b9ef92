/* Which paths a system call names, and what it means to do to them. */
#pragma once

#include <linux/seccomp.h>

#include "base/arena.h"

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
