/* The supervisor's hold on a sandbox: start it, hear from it, end it. */
#pragma once

#include <sys/resource.h>
#include <termios.h>

#include "limits/limits.h"
#include "plan/plan.h"

/* In `stdio`, instead of a descriptor. */
enum { STDIO_NULL = -1, STDIO_TERMINAL = -2, STDIO_INHERIT = -3 };

struct launch {
    const struct plan *plan;
    const struct limits *limits;
    struct sock_fprog filter;
    bool filter_is_custom; /* it may refuse what set-up needs, so it is loaded last */
    bool needs_referrals;  /* ordinary calls are referred, so nothing works without a listener */
    int stdio[3];
    const struct termios *terminal; /* give the command a pty of its own, set up like this */
    const struct winsize *window;
    bool in_background; /* of that pty: reading it stops the command */
    int64_t deadline;   /* or 0. Init holds it too, in case the supervisor is stopped */
    bool held;          /* the command waits for sandbox_release */
    bool lingers;       /* init stays after a success too, so that /proc/1/net can be read */
    bool needs_proc;    /* the supervisor gets a /proc even if the plan mounts none */
    LIST(int) withheld; /* closed in init at once: their readers must not wait for a held sandbox */

    /*
     * For a sandbox that serves many commands. Init calls this, in place of starting the plan's
     * command, when the sandbox stands. It has kept its capabilities and has no filter.
     */
    void (*serve)(const struct launch *launch, int channel, struct arena *arena);
};

enum { MAX_SCRATCH = 64, MAX_LISTENERS = 129 };

struct sandbox {
    pid_t pid; /* of init */
    int pidfd;
    int channel; /* has POLLIN when there is a report */

    /* From REPORT_READY on. All are closed by sandbox_close, and -1 where there is none. */
    int proc, root;
    int user_namespace, mount_namespace, net_namespace; /* for a gateway or `serve` only */
    int terminal;                                       /* the pty's master */
    int scratch[MAX_SCRATCH];                           /* in the order of the plan's mounts */
    int listeners[MAX_LISTENERS];                       /* in the order of `listen_ports` */
    size_t scratch_count, listener_count;

    /* From REPORT_FILTERED on: the calls that the filter refers to the supervisor. */
    int referrals;
};

enum report_kind {
    REPORT_READY,       /* every mount stands */
    REPORT_FILTERED,    /* the command is confined; may come before REPORT_READY */
    REPORT_FAILED,      /* `error`; `value` is 1 + the index of the mount at fault, or 0 */
    REPORT_NOT_STARTED, /* exec failed with `error.code` */
    REPORT_STOPPED,     /* `value` is the signal */
    REPORT_ENDED,       /* `value` is the wait status; init may stay until sandbox_end */
    REPORT_SWEPT,       /* follows REPORT_ENDED if the command left `value` processes behind */
    REPORT_EXPIRED,     /* init saw the deadline pass */
    REPORT_GONE,        /* init has exited, or was killed: there is nothing more to read */
};

struct report {
    enum report_kind kind;
    int value;
    struct error error;
};

bool sandbox_start(struct sandbox *sandbox, const struct launch *launch, struct arena *arena,
                   struct error *error);

/* Waits for the next report. */
void sandbox_receive(struct sandbox *sandbox, struct report *report);

void sandbox_release(const struct sandbox *sandbox);

/* Sends a signal to the command's process group, or to the terminal's foreground one. */
void sandbox_signal(const struct sandbox *sandbox, int signal);

/* Moves the command to the foreground of its pty, or out of it, and lets it go on. */
void sandbox_resume(const struct sandbox *sandbox, bool foreground);

/* Stops every process inside until sandbox_resume. */
void sandbox_suspend(const struct sandbox *sandbox);

/* Asks init to kill and reap everything and exit, which keeps the account of cpu time whole. */
void sandbox_end(const struct sandbox *sandbox);

/* Ends every process inside, without init's help. */
void sandbox_kill(const struct sandbox *sandbox);

/* Waits until every process inside is gone, and gives init's wait status. `usage` may be NULL. */
int sandbox_wait(struct sandbox *sandbox, struct rusage *usage);

/* Kills and waits if that is still to do, and closes the descriptors. */
void sandbox_close(struct sandbox *sandbox);
