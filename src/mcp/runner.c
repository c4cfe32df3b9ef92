#include "mcp/runner.h"

#include "base/fd.h"
#include "supervise/steps.h"

void runner_init(struct runner *runner, struct arena *arena)
{
    runner->job = (struct job){
        .streams = {{.fd = -1}, {ROUTE_CAPTURE}, {ROUTE_CAPTURE}, {.fd = -1}},
        .wants_evidence = true,
        .master = -1,
        .result.arena = arena,
    };
}

void runner_start(struct runner *runner, const struct toolbox *toolbox, struct supervisor *shared)
{
    struct arena *arena = runner->job.result.arena;
    bool is_own = toolbox->invocation->mcp.fresh || toolbox->joined;
    struct supervisor *supervisor = is_own ? arena_alloc(arena, sizeof *supervisor) : shared;
    if (!supervisor->spec)
        *supervisor = (struct supervisor){toolbox->plan->spec, toolbox->plan->context,
                                          .is_lasting = !is_own, .shares_loop = true};
    if (toolbox->joined) {
        supervisor->remote = arena_alloc(arena, sizeof *supervisor->remote);
        *supervisor->remote = (struct remote){toolbox->joined->address, -1};
    }
    if (toolbox->plan->spec->ask)
        supervisor->questions = toolbox->questions;
    runner->supervisor = supervisor;
    supervisor_add(supervisor, &runner->job);
}

static bool has_own_supervisor(const struct runner *runner)
{
    return runner->supervisor && !runner->supervisor->is_lasting;
}

void runner_watch(struct runner *runner, struct loop *loop)
{
    if (has_own_supervisor(runner))
        supervisor_watch(runner->supervisor, loop);
}

void runner_serve(struct runner *runner)
{
    if (has_own_supervisor(runner))
        supervisor_serve(runner->supervisor);
}

void runner_cancel(struct runner *runner, int signal, int64_t grace)
{
    if (runner->supervisor && runner->job.state != JOB_FINISHED)
        supervisor_cancel(runner->supervisor, &runner->job, signal, grace);
}

void runner_gather_news(struct runner *runner)
{
    struct supervisor *supervisor = runner->supervisor;
    if (runner->job.state != JOB_RUNNING)
        return;
    if (supervisor->remote)
        remote_ask_for_news(supervisor);
    else if (supervisor->box.state == BOX_STANDING)
        job_report_so_far(&supervisor->box, &runner->job);
}

void runner_close(struct runner *runner, int signal, struct result *last)
{
    if (has_own_supervisor(runner) && !runner->supervisor->remote)
        supervisor_close(runner->supervisor, signal, last);
    runner_cancel(runner, signal, 0);
}

void runner_free(struct runner *runner)
{
    fd_close(&runner->job.streams[0].fd);
    fd_close(&runner->job.streams[SCRIPT_FD].fd);
    fd_close(&runner->job.master);
}
