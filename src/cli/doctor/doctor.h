/* What the parts of `hutch doctor` share. */
#pragma once

#include "spec/result.h"

enum state { HOLDS, WEAKER, MISSING };

/* A probe's exit code. Every probe is harmless when it gets through. */
enum { PROBE_THROUGH = 0, PROBE_STOPPED = 10 };

struct check {
    const char *name;
    enum state state;
    const char *detail;
    const char *fix;      /* a command, or NULL */
    struct result result; /* of its probe in the sandbox */
};

struct doctor {
    struct arena *arena;
    const char *program; /* hutch's own path */
    LIST(struct check) checks;
    int cancelled_by; /* a signal, after which nothing more is run */
};

/* One probe, and the sandbox to run it in. */
struct attempt {
    const char *probe, *argument;
    const char *option;   /* for `hutch run` */
    enum status stops_as; /* a status that means "stopped" too, besides the probe saying so */
};

/* Runs the probe in a sandbox that is otherwise the one the caller would get. */
struct result doctor_run(struct doctor *doctor, const struct attempt *attempt);

/*
 * Runs the probe outside as a control, then inside, and adds a check: `holds` if only the sandbox
 * stopped it. The check is the caller's to refine until the next one is added.
 */
struct check *doctor_try(struct doctor *doctor, const char *name, struct attempt attempt,
                         const char *holds);

void doctor_try_walls(struct doctor *doctor);
void doctor_try_limits(struct doctor *doctor);
void doctor_try_runtime(struct doctor *doctor);
