/* The supervisor's hold on a sandbox: start it, give it jobs, hear from it, end it. */
#pragma once

#include <limits.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <termios.h>

#include "base/message.h"
#include "limits/limits.h"
#include "plan/plan.h"
#include "sandbox/cpus.h"

/* A job has descriptors 0, 1 and 2, and may have a script on 3. */
enum { SCRIPT_FD = 3, JOB_FDS };

/* In place of a descriptor. FD_NONE is /dev/null for the first three, and closed for the last. */
enum { FD_NONE = -1, FD_TERMINAL = -2 };

struct pty_setup {
    bool wanted;
    bool in_background; /* so that reading the terminal stops the command */
    struct termios modes;
    struct winsize window;
};

/* What a command would inherit from its caller, if it did not descend from another process. */
struct inherited {
    uint64_t open_files; /* the soft limit; if it is 0, nothing here is set */
    mode_t mask;
};

/* What a job's process is to become. */
struct job_setup {
    const char *cwd, *program;
    string_list argv;
    string_list env; /* NAME=VALUE, on top of the plan's */
    int fds[JOB_FDS];
    struct pty_setup terminal;
    struct inherited inherited;
};

/* The kernel takes 128 KiB for one argument. */
enum { MAX_JOB_WORD = 100 * 1024 };

/* A setup as a message and back. The descriptors stay the message's. */
struct message job_setup_pack(const struct job_setup *setup, struct arena *arena);
bool job_setup_unpack(const struct message *message, struct job_setup *setup);

struct launch;
struct job_process;

/* Another kernel for the commands to run on, within the sandbox: see runsc/runsc.h. */
struct runtime {
    int fd; /* stays open in init and its jobs. To shut it down asks every command to terminate */
    bool (*start)(const struct launch *, struct arena *, struct error *); /* in init */
    bool (*run)(struct job_process *, struct error *); /* in place of exec; returns if it fails */
};

struct launch {
    const struct plan *plan;
    const char *root; /* a prepared one, or NULL: see store/root.h */
    const struct limits *limits;
    struct runtime *runtime; /* or NULL */
    struct sock_fprog filter;
    bool filter_is_custom; /* it may refuse what set-up needs, so it is loaded last */
    bool needs_listener;   /* ordinary calls are referred, so nothing works without a listener */
    bool needs_proc;       /* the supervisor gets a /proc even if the plan mounts none */
    bool shows_cgroup;     /* its own cgroup v2 leaf, at /sys/fs/cgroup */
    LIST(int) withheld; /* closed in init at once: their readers must not wait for a held sandbox */

    /*
     * The sandbox's only job, which has slot 0. It is forked while the sandbox is built, and all
     * ends with it. NULL for a lasting sandbox, whose init forks a job for each REQUEST_FORK.
     */
    const struct job_setup *only_job;
    int64_t deadline; /* of that job. Init holds it, so it holds while the supervisor is stopped */
    struct cpus cpus;
    bool held;    /* nothing runs until REQUEST_RELEASE */
    bool lingers; /* init stays after a success too, so that /proc/1/net can be read */
};

static inline int runtime_fd(const struct launch *launch)
{
    return launch->runtime ? launch->runtime->fd : -1;
}

enum { MAX_SCRATCH = 64, MAX_LISTENERS = 129 };

struct sandbox {
    struct head_start *head_start; /* or NULL */
    pid_t pid;                     /* of init */
    int pidfd;
    int channel; /* has POLLIN when there is a report */

    /* From REPORT_READY on. All are closed by sandbox_close, and -1 where there is none. */
    int proc, root;
    int covers;    /* the folder of the hidden files' covers: see mounts/covers.h */
    int icmp, tcp; /* raw sockets: see supervise/loopback.h */
    int user_namespace, mount_namespace, net_namespace; /* if it lasts or has a proxy */
    int scratch[MAX_SCRATCH];                           /* in the order of the plan's mounts */
    int listeners[MAX_LISTENERS];                       /* in the order of `listen_ports` */
    size_t scratch_count, listener_count;
};

/* Two more than can run: one for the process that is forked ahead, and one for its successor. */
enum { MAX_RUNNING_JOBS = 64, JOB_SLOTS = MAX_RUNNING_JOBS + 2, NO_SLOT = JOB_SLOTS };

enum request_kind {
    REQUEST_RELEASE,
    REQUEST_FORK,   /* a process that confines itself, and waits on the socket that is sent along */
    REQUEST_SIGNAL, /* `value`, to the process group of the job's command */
    REQUEST_CANCEL, /* the same, and once the command has exited its other processes are killed */
    REQUEST_NAMESPACE, /* for a sandbox that has not sent its mount namespace with REPORT_READY */
    REQUEST_SUSPEND,   /* until REQUEST_RESUME */
    REQUEST_RESUME,    /* `value` says whether in the foreground of its terminal */
    REQUEST_END,       /* every process of the job, at the moment `value`, unless it has ended */
    REQUEST_TERMINATE, /* SIGTERM to every process; init exits when they are gone */
};

struct request {
    enum request_kind kind;
    unsigned slot;
    int64_t value;
};

enum report_kind {
    REPORT_READY,     /* every mount stands */
    REPORT_LISTENER,  /* `fd` takes the calls that the job's filter refers to the supervisor */
    REPORT_TERMINAL,  /* `fd` is the master of the job's terminal */
    REPORT_NAMESPACE, /* `fd` is the mount namespace */
    REPORT_FAILED,    /* `error`; `value` is 1 + the index of the mount at fault, or 0 */
    REPORT_STOPPED,   /* `value` is the signal */
    REPORT_USAGE,     /* `end` has what a runtime's command took, and how many processes it left */
    REPORT_ENDED,     /* `end`. It is the last report for its slot, which is free again */
    REPORT_CLOSED,    /* init has exited, or has become the command: no report will follow */
};

/* How init saw a job end. */
struct job_end {
    int wait_status;
    bool expired;    /* init ended it, and all of its processes are gone */
    bool left_alone; /* init is the only process in the sandbox */
    unsigned killed; /* how many processes an only job left behind */
    bool wrote_blocks;
    double cpu_seconds;
    uint64_t peak_memory;
};

struct report {
    enum report_kind kind;
    unsigned slot; /* or NO_SLOT, if it is about the sandbox */
    int value, fd;
    struct job_end end;
    struct error error;
};

/* Without one, the sandbox's first process builds it and then becomes the command. */
bool sandbox_has_init(const struct plan *plan);

/* A sandbox with no descriptor open. */
struct sandbox sandbox_empty(void);

/* Optional, before there is a plan: has the namespaces made meanwhile. */
void sandbox_begin(struct sandbox *sandbox, bool own_network, struct arena *arena);

/* Takes an empty sandbox, or one that was begun. Returns as soon as init exists. */
bool sandbox_start(struct sandbox *sandbox, const struct launch *launch, struct arena *arena,
                   struct error *error);

/* False if no report is waiting. A report's `fd` is the caller's to close. */
bool sandbox_receive(struct sandbox *sandbox, struct report *report);

/* `fd` is sent along, unless it is -1. */
void sandbox_ask(const struct sandbox *sandbox, struct request request, int fd);

/* Ends every process inside, without init's help. */
void sandbox_kill(const struct sandbox *sandbox);

/* Gives init's wait status, at once if `pidfd` has POLLIN. `usage` may be NULL. */
int sandbox_wait(struct sandbox *sandbox, struct rusage *usage);

/* Kills and waits if that is still to do, and closes the descriptors. */
void sandbox_close(struct sandbox *sandbox);

static inline double cpu_seconds_of(const struct rusage *usage)
{
    return (double)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) +
           (double)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) / 1e6;
}
