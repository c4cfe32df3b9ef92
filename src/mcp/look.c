#include "mcp/look.h"

#include <signal.h>

#include "base/minmax.h"

/* After input, a job's answer is taken to be complete once it has been quiet for a while. */
static const int64_t answer_quiet = SECOND / 4, answer_limit = 3 * SECOND;

bool look_begin(struct look *look, struct background *job, const struct tool_use *use,
                struct error *error)
{
    bool types = use->tool == TOOL_JOB && use->input.size;
    if (types && !background_type(job, use->input.at, use->input.size, error))
        return false;
    if (use->kill && !background_has_ended(job)) {
        job->was_killed = true;
        runner_cancel(&job->runner, SIGTERM, CANCEL_GRACE);
    }
    runner_gather_news(&job->runner);
    int64_t wait = use->wait_ms ? (int64_t)use->wait_ms * MILLISECOND : types ? answer_limit : 0;
    int64_t now = clock_now();
    *look = (struct look){job, use, now, use->in_background || use->kill ? NEVER : now + wait};
    job->looks++;
    return true;
}

int64_t look_ends(const struct look *look)
{
    const struct background *job = look->job;
    const struct tool_use *use = look->use;
    if (job->is_recorded || (use->in_background && job->log.ring))
        return 0;
    bool awaits_answer = use->tool == TOOL_JOB && !use->wait_ms && !use->kill;
    return awaits_answer && job->last_output > look->began
               ? MIN(look->until, job->last_output + answer_quiet)
               : look->until;
}

/* Each wall and note is told once. */
static void take_findings(struct result *result, struct result *own)
{
    for (; own->blocked_said < own->blocked.count; own->blocked_said++) {
        const struct blocked *blocked = &own->blocked.items[own->blocked_said];
        result_block(result, blocked->wall, blocked->detail, blocked->allow_with);
    }
    while (own->notes_said < own->notes.count)
        result_note(result, "%s", own->notes.items[own->notes_said++]);
}

void look_take(struct look *look, size_t limit, struct result *result, struct buffer *whole)
{
    struct background *job = look->job;
    struct result *own = &job->runner.job.result;
    /* The call that starts a job leaves all of its output to the first look, however short. */
    bool has_started = look->use->in_background && job->log.ring;
    look->saw_end = background_has_ended(job) && !has_started;
    if (look->saw_end) {
        job->was_read = true;
        struct result before = *result;
        *result = *own;
        result->arena = before.arena;
        result->blocked = before.blocked;
        result->notes = before.notes;
    }
    if (!has_started) {
        runner_gather_news(&job->runner);
        result->out = background_take(job, limit, whole);
    }
    take_findings(result, own);
}

void look_free(struct look *look)
{
    if (look->job)
        look->job->looks--;
}
