#include "mcp/changes.h"

#include "base/clock.h"
#include "base/fd.h"
#include "store/draft/draft.h"

static void finish(const struct changes *changes, struct job *job, const struct error *error)
{
    bool has_moved;
    job->ending.wait_status = changes->helper.status;
    if (error)
        result_fail(&job->result, error);
    else
        verdict(&job->result, &job->ending, &(struct limit_values){0}, 0);
    if (job->relay.is_open) {
        relay_end(&job->relay);
        relay_drain(&job->relay, &has_moved);
        relay_close(&job->relay, &job->result);
        for (int i = 0; i < OUTPUT_COUNT; i++)
            fd_close(&job->relay.outputs[i].rest);
    }
    job->result.duration = job->began ? clock_now() - job->began : 0;
    job->state = JOB_FINISHED;
}

void changes_start(struct changes *changes, const struct plan *plan, struct job *job)
{
    struct arena *arena = job->result.arena;
    job->began = clock_now();
    /* The first command makes the draft. Until then there is none, and so no change. */
    struct draft draft;
    struct error error;
    if (plan->spec->draft && draft_peek(&draft, plan, arena, &error) &&
        draft.method == DRAFT_AUTO) {
        finish(changes, job, NULL);
        return;
    }

    *list_push(arena, &job->argv) = NULL;
    struct helper_task task = {"hutch draft diff", .argv = (char *const *)job->argv.items,
                               .env = plan->context->env, .fds = job->setup.fds, .fd_count = 3};
    if (!relay_open(&job->relay, job->streams, plan, &job->setup, arena, &error) ||
        !helper_start(&changes->helper, &task, &error)) {
        finish(changes, job, &error);
        return;
    }
    relay_connect(&job->relay);
    job->state = JOB_RUNNING;
}

void changes_watch(struct changes *changes, struct job *job, struct loop *loop)
{
    relay_watch(&job->relay, loop);
    loop_watch(loop, &changes->event, changes->helper.fd, POLLIN);
}

void changes_serve(struct changes *changes, struct job *job)
{
    struct error ignored; /* the exit code and the output say more */
    relay_serve(&job->relay);
    if (loop_take(&changes->event)) {
        helper_wait(&changes->helper, &ignored);
        finish(changes, job, NULL);
    }
}

void changes_cancel(struct changes *changes, struct job *job, int signal)
{
    helper_stop(&changes->helper);
    job->ending.cancelled_by = signal;
    finish(changes, job, NULL);
}
