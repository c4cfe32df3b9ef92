/*
 * A shell lasts for hours, so its user is told of a wall when the output next pauses, and not at
 * the end. That is usually at a prompt, which is then drawn again below hutch's lines.
 */

#include "base/minmax.h"
#include "report/report.h"
#include "supervise/steps.h"

void take_news(struct result *result, const struct result *news)
{
    each (host, &news->hosts_reached)
        result_remember(result, &result->hosts_reached, MAX_RECORDED_HOSTS, *host);
    each (host, &news->hosts_refused)
        result_remember(result, &result->hosts_refused, MAX_RECORDED_HOSTS, *host);
    if (news->ports.count)
        result->ports.count = 0;
    each (port, &news->ports)
        *list_push(result->arena, &result->ports) = *port;
    each (blocked, &news->blocked)
        result_block(result, blocked->wall, blocked->detail, blocked->allow_with);
    /* Room is left for the notes of the review, which matter most. */
    each (note, &news->notes)
        if (result->notes.count < MAX_NOTES / 2)
            result_note(result, "%s", *note);
}

static bool can_interject(const struct job *job)
{
    const struct output *output = &job->relay.outputs[OUTPUT_TERMINAL];
    return output->escapes && escapes_can_interject(output->escapes) && !output->pending_size &&
           !job->relay.interruption;
}

void say_news(struct job *job)
{
    scoped_arena scratch = {0};
    struct result *result = &job->result;
    string_list lines = {0};
    if (!can_interject(job))
        return;
    while (result->blocked_said < result->blocked.count)
        *list_push(&scratch, &lines) =
            report_blocked(&scratch, &result->blocked.items[result->blocked_said++]);
    while (result->notes_said < result->notes.count)
        *list_push(&scratch, &lines) = result->notes.items[result->notes_said++];
    if (lines.count)
        output_interject(&job->relay.outputs[OUTPUT_TERMINAL], &lines);
}

int64_t report_interim(struct supervisor *supervisor, struct job *job)
{
    static const int64_t pause = 30 * MILLISECOND;
    struct box *box = &supervisor->box;
    const struct escapes *escapes = job->relay.outputs[OUTPUT_TERMINAL].escapes;
    if (!escapes || !job->relay.terminal.is_attached || box->state != BOX_STANDING ||
        job->state != JOB_RUNNING)
        return NEVER;

    int64_t now = clock_now();
    if (escapes->line_began != job->interim_line) {
        job->interim_line = escapes->line_began;
        job->next_interim = now + pause;
    }
    if (!job->next_interim || now < job->next_interim)
        return job->next_interim ?: NEVER;

    if (can_interject(job) && supervisor->remote) {
        remote_ask_for_news(supervisor);
    } else if (can_interject(job)) {
        job_report_so_far(box, job);
        say_news(job);
    }
    /* A command may be waiting at a wall in silence. Ever fewer looks keep an idle shell cheap. */
    return job->next_interim = now + MAX(SECOND / 2, now - escapes->line_began);
}
