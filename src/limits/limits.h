/* Limits on memory, processes, cpu and disk, each held by the best mechanism that this host has. */
#pragma once

#include "spec/result.h"
#include "spec/spec.h"

struct limits;

/* What the kernel, or the watch, saw since the sandbox started. */
struct limit_usage {
    bool out_of_memory;
    bool outer_memory; /* what ran out was the caller's cgroup's, or the host's */
    struct disk_usage disk;
    uint64_t processes_killed; /* one by one, under `kills_alone` */
    uint64_t forks_refused;
    uint64_t peak_memory; /* 0 if the mechanism does not know */
    double cpu_seconds;   /* 0 if the mechanism does not know */
};

/* What limits_open would choose. Changes nothing. */
void limits_predict(const struct limit_values *wanted, enum mechanism by[LIMIT_COUNT]);

/* Whether the kernel keeps a command that has mounted its own cgroup from changing its limits. */
bool limits_resist_nesting(void);

/* For such a command, after limits_open: a cgroup that it made would keep the leaf from going. */
bool limits_forbid_children(const struct limits *limits, struct error *error);

/* Whether a cgroup can hold this limit. It makes one to find out, and `error` says why not. */
bool limits_try_cgroup(enum limit limit, struct error *error);

/*
 * From a login, limits_open asks the user's systemd for a cgroup, and waits up to five seconds for
 * it. A process with a loop calls this before the loop starts, and then passes the same `wanted` to
 * limits_open, which no longer waits. False if `wanted` insists on a cgroup and systemd gave none.
 */
bool limits_prepare(struct limit_values *wanted, struct error *error);

/*
 * Moves this process, if need be, to where the runs below it can make their cgroups without asking
 * systemd. False if they will have none.
 */
bool limits_enter_scope(struct error *error);

/*
 * In the supervisor, before the sandbox starts. `own_processes` of hutch's live inside and do not
 * count against `pids`. NULL if a limit cannot be held.
 */
struct limits *limits_open(struct arena *arena, const struct limit_values *wanted,
                           unsigned own_processes, struct error *error);

/* After that. `size` is that of --disk, and `folders` are all on the host that can be written. */
bool limits_watch_disk(struct limits *limits, uint64_t size, const string_list *folders,
                       struct error *error);

/* Whether hutch itself, having written `taken`, may add `size` to the file system of `fd`. */
bool limits_disk_has_room(int fd, uint64_t taken, uint64_t size);

/* Before a job in an idle sandbox: what has been written meanwhile is the host's doing. */
void limits_resume(struct limits *limits);

/*
 * These two may need a walk of the sandbox's folders that begins after the moment which they are
 * given. Until that is over they give false, and are to be called again after SETTLING_PAUSE.
 *
 * The first is for the end of a job, since a short one ends between two samples. The second is for
 * fallocate, on the file that `link` in /proc leads to: unless that is allowed, the sandbox must
 * end.
 */
#define SETTLING_PAUSE MILLISECOND
bool limits_settle(struct limits *limits, int64_t ended);
bool limits_judge_reserving(struct limits *limits, const char *link, int64_t offset, int64_t size,
                            int64_t asked, bool *is_allowed);

enum mechanism limits_mechanism(const struct limits *limits, enum limit limit);

/* The cpus that the command is bound to, if that is BY_AFFINITY. */
const struct affinity *limits_affinity(const struct limits *limits);

/* The cgroup v2 leaf for init to be born in, or -1. */
int limits_birth_cgroup(const struct limits *limits);

/*
 * In init, before it forks: its ids are mapped, it has every capability in the new user namespace,
 * it still sees the host's files and descriptors, and the cgroup namespace is not yet made.
 * `born_inside` is false if there is no leaf or clone3 was refused.
 */
bool limits_enter(const struct limits *limits, bool born_inside, struct error *error);

/* In each command's process, before its filter. Needs no file and no descriptor. */
bool limits_confine(const struct limits *limits, struct error *error);

/* In the supervisor, once the sandbox stands: its /proc and scratch mounts. Both are borrowed. */
void limits_attach(struct limits *limits, int proc, const int *scratch, size_t scratch_count);

/* Call limits_exceeded when this descriptor (or -1) has POLLIN, or that moment (or NEVER) comes. */
int limits_event_fd(const struct limits *limits);
int64_t limits_next_check(const struct limits *limits);

/* True if the sandbox went over its memory or disk, and must end. */
bool limits_exceeded(struct limits *limits);

/* After that: whether a process has been killed alone since this was last asked. */
bool limits_killed_one(struct limits *limits);

/* Evidence from inside: the command had at least this many processes at once. */
void limits_saw_processes(struct limits *limits, uint64_t processes);

/* May be called at any time until limits_close. */
struct limit_usage limits_usage(struct limits *limits);

/* After the last process is gone. Takes NULL. */
void limits_close(struct limits *limits);
