/*
 * What limits.c shares with its three mechanisms. Cgroup v2, cgroup v1 and watch are asked in that
 * order, and each takes what it can of the limits that are left.
 */
#pragma once

#include "base/clock.h"
#include "limits/limits.h"

/* The kernel has no more process ids than this. */
enum { MAX_PIDS = 1 << 22 };

/* The descriptors through which the supervisor looks into a sandbox. They are borrowed. */
struct inside {
    int proc;
    const int *scratch;
    size_t scratch_count;
    bool no_init; /* PID 1 is the command */
};

struct limits {
    struct arena *arena;
    uint64_t amount[LIMIT_COUNT]; /* bytes, processes with hutch's own, thousandths of a cpu */
    unsigned own_processes;
    enum mechanism by[LIMIT_COUNT];
    const char *advice; /* how to get the cgroup that a limit lacks, or NULL */

    /* Each is NULL unless its mechanism has something to undo. */
    struct cgroup2 *cgroup2;
    struct cgroup1 *cgroup1;
    struct watch *watch;
    struct disk *disk;

    struct inside inside;
    int birth_cgroup;    /* the v2 leaf, or -1 */
    int event_fd;        /* readable when a cgroup's memory may have run out, or -1 */
    int64_t next_event;  /* when to ask a cgroup about its memory in any case, or NEVER */
    int64_t next_sample; /* when watch measures next, or NEVER */
    int64_t next_disk_check;
    struct disk_usage disk_usage;
    uint64_t times_full;   /* how often the sandbox was seen with no room for another process */
    uint64_t sampled_peak; /* the most memory that watch has seen */
    bool kills_alone;
    uint64_t kills, kills_told; /* of single processes for want of memory, under `kills_alone` */
    bool out_of_memory;
};

/* For the cost of a measurement, which a busy machine does not add to. */
static inline int64_t own_cpu_time(void)
{
    struct timespec spent = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
    return spent.tv_sec * SECOND + spent.tv_nsec;
}

/* Whether a limit was asked for, and no mechanism has taken it yet. */
static inline bool is_left(const struct limits *limits, enum limit limit)
{
    return limits->amount[limit] && limits->by[limit] == BY_NOTHING;
}

/*
 * Each function below does its mechanism's share of its namesake in limits.h. `predict` and `open`
 * set `by` for the limits that they take. A host that lacks a mechanism is no failure: `open`
 * returns true, and `error` says why a limit is left, with the code ENOENT if there is no such
 * cgroup at all. False stops the run.
 */

void cgroup2_predict(struct limits *limits);
bool cgroup2_prepare(bool only_systemd, struct error *error);
bool cgroup2_open(struct limits *limits, struct error *error);
void cgroup2_attach(struct limits *limits);
bool cgroup2_exceeded(struct limits *limits);
void cgroup2_usage(struct limits *limits, struct limit_usage *usage);
void cgroup2_close(struct cgroup2 *cgroup);

void cgroup1_predict(struct limits *limits);
bool cgroup1_open(struct limits *limits, struct error *error);
bool cgroup1_enter(const struct cgroup1 *cgroup, struct error *error);
void cgroup1_attach(struct limits *limits);
bool cgroup1_exceeded(struct limits *limits);
void cgroup1_usage(const struct limits *limits, struct limit_usage *usage);
void cgroup1_close(struct cgroup1 *cgroup);

void watch_predict(struct limits *limits);
bool watch_open(struct limits *limits, struct error *error);
bool watch_enter(const struct watch *watch, struct error *error);
bool watch_confine(const struct watch *watch, struct error *error);
void watch_attach(struct limits *limits);
int watch_event_fd(const struct watch *watch); /* when it is readable, watch_collect is due */
void watch_collect(struct watch *watch);
bool watch_exceeded(struct limits *limits);
void watch_close(struct watch *watch);

/* Sets `disk_usage`. */
void disk_check(struct limits *limits);
void disk_close(struct disk *disk);
