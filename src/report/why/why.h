/* --why: the paths that a command was refused, and the few flags that would allow them. */
#pragma once

#include <linux/seccomp.h>

#include "sandbox/sandbox.h"

enum intent {
    INTENT_READ,   /* or look at, or run */
    INTENT_CHANGE, /* the file's contents or mode */
    INTENT_WRITE,  /* change it, or create it if it is missing */
    INTENT_CREATE,
    INTENT_REMOVE,
    INTENT_CONNECT,
};

/* One path that a call names. */
struct attempt {
    const char *path; /* inside and absolute, but with its links and ".." */
    enum intent intent;
    bool follow;     /* a link at its end */
    bool makes_file; /* it opens the path, with O_CREAT */
};
typedef LIST(struct attempt) attempt_list;

/*
 * Reads the paths out of the calling process, which can change them again before the kernel looks.
 * That is why they are only ever advice, and decide nothing.
 */
attempt_list why_decode(struct arena *arena, const struct seccomp_notif *call);

struct refusal {
    const char *path;   /* inside */
    const char *source; /* on the host */
    bool write, read_only, folder;
    bool undone;         /* the command went on to make the path for itself */
    const char *remedy;  /* "--git rw", say; "" if there is none; NULL for --ro or --rw */
    const char *example; /* once several are merged: one of their paths, and how many they are */
    size_t count;
};

/* A hidden file or folder that was in the way. */
struct cover_met {
    const struct mount *mount;
    bool was_to_go;
};

/* Starts with a plan and an arena. */
struct why {
    const struct plan *plan;
    struct arena *arena;
    LIST(struct refusal) refusals;
    bool overflowed;
    bool met_git_config;
    LIST(struct cover_met) covers;
    string_list special_files; /* what may be a socket or a device of the host's */
};

enum { MAX_REFUSALS = 2048 };

/* A call of the `paths` group in profiles/syscalls.list, which waits until this returns. */
void why_observe(struct why *why, int root, int listener, const struct seccomp_notif *call);

/* git.c */

/* `git status` and its like try to refresh the index, and work all the same if they cannot. */
bool is_optional_lock(struct arena *arena, const struct seccomp_notif *call, const char *path);

/*
 * A process is exiting as git does after a fatal error. Where git makes a folder or an object
 * before it takes a lock, its exit is the only sign that its read-only data stopped it.
 */
void why_observe_fatal_exit(struct why *why, const struct seccomp_notif *call);

/* Turns what was refused since the last call into a few flags, none of which opens a secret. */
void why_report(struct why *why, struct result *result);
