#include "mcp/overflow.h"

#include <inttypes.h>
#include <unistd.h>

#include "live/log.h"
#include "mcp/command.h"

/* They are in /tmp, and so count as the sandbox's memory. */
enum { KEPT_FILES = 8 };

void overflow_init(struct overflow *overflow, struct arena *arena)
{
    overflow->whole.arena = arena;
    runner_init(&overflow->runner, arena);
}

/* Servers that have joined one sandbox share its /tmp, hence the pid. */
static const char *file_named(uint64_t number, struct arena *arena)
{
    return arena_printf(arena, "/tmp/hutch-output/%d-%" PRIu64, getpid(), number);
}

void overflow_start(struct overflow *overflow, uint64_t number, const struct toolbox *toolbox,
                    struct supervisor *shared)
{
    struct arena *arena = overflow->whole.arena;
    struct job *job = &overflow->runner.job;
    struct error error;
    overflow->path = file_named(number, arena);
    struct tool_use use = {
        TOOL_WRITE, .path = overflow->path, .input = {overflow->whole.bytes, overflow->whole.size},
        .stale = number > KEPT_FILES ? file_named(number - KEPT_FILES, arena) : ""};
    if (tool_prepare_job(toolbox, &use, job, &error)) {
        runner_start(&overflow->runner, toolbox, shared);
    } else {
        result_fail(&job->result, &error);
        job->state = JOB_FINISHED;
    }
}

void overflow_report(const struct overflow *overflow, struct result *result)
{
    const struct result *own = &overflow->runner.job.result;
    if (own->exit_code)
        result_note(result, "The uncut output was not kept: %s",
                    own->err.size ? arena_strndup(result->arena, own->err.bytes, own->err.size)
                                  : own->message ?: "its job failed.");
    else if (overflow->whole.size >= result->out.written + result->err.written)
        result_note(result, "The whole output is in %s.", overflow->path);
    else if (overflow->whole.size == MAX_COPY)
        result_note(result, "The first %d MiB of the output are in %s.", MAX_COPY >> 20,
                    overflow->path);
    else
        result_note(result, "The last %d MiB of the output is in %s.", LOG_SIZE >> 20,
                    overflow->path);
    result_add_notes(result, &own->notes);
}
