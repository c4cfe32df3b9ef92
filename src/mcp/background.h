/*
 * Jobs that outlast their call. Each has a terminal, so that it prints line by line, prompts as it
 * would for a person, and can be sent a Ctrl-C.
 */
#pragma once

#include "live/log.h"
#include "mcp/runner.h"

/* Half of the jobs that a sandbox can run, so that calls always have room. */
enum { MAX_BACKGROUND = MAX_RUNNING_JOBS / 2, MAX_TYPED = 1 << 20 };

struct background {
    struct background *next;
    struct arena arena; /* holds the job itself too */
    uint64_t number;
    json_t *arguments; /* which `use` borrows from */
    struct tool_use use;
    struct runner runner;
    bool was_killed;  /* by the job tool */
    bool is_recorded; /* its end is in the audit trail */
    bool was_read;    /* a call has been told of its end */
    unsigned looks;   /* the calls that need it to be kept */

    struct log log;      /* its source is the terminal's master, once `log.ring` is there */
    uint64_t seen;       /* how much of the output has been given out */
    int64_t last_output; /* when some came */
    struct arena typing;
    struct buffer typed; /* input that the terminal has not yet taken */
    size_t line_length;  /* of the typed line that has not been ended */
};

/* The newest comes first. */
struct backgrounds {
    struct background *first;
    uint64_t last_number;
};

static inline bool background_has_ended(const struct background *background)
{
    return background->runner.job.state == JOB_FINISHED;
}

size_t backgrounds_running(const struct backgrounds *all);

/* Makes a job that is ready for runner_start. It may drop the oldest that has ended, for room. */
struct background *background_add(struct backgrounds *all, const struct toolbox *toolbox,
                                  const struct tool_use *use, json_t *arguments,
                                  struct error *error);
struct background *background_find(const struct backgrounds *all, uint64_t number,
                                   struct error *error);

void background_watch(struct background *background, struct loop *loop);
void background_serve(struct background *background);

bool background_type(struct background *background, const char *bytes, size_t size,
                     struct error *error);

/* The output since the last time, as a terminal shows it: whole in `plain`, and cut to `limit`. */
struct captured background_take(struct background *background, size_t limit, struct buffer *plain);

void backgrounds_free(struct backgrounds *all);
