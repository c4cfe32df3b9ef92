/* What init and the proxy report, and what follows from it. */
#include <ctype.h>

#include "base/fd.h"
#include "base/files.h"
#include "supervise/gateway.h"
#include "supervise/keeper.h"
#include "supervise/ports.h"
#include "supervise/steps.h"

static void sandbox_stands(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    box_attach(box);
    if (!supervisor->is_lasting) {
        job_connect(box, supervisor->jobs);
        supervisor->jobs->has_ended = supervisor->jobs->runs_nothing;
        if (supervisor->jobs->runs_nothing)
            box_end(box);
    }
}

/* Init holds the command until each of the proxy's processes has said that it is confined. */
static void advance_proxy(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    struct proxy *proxy = &box->gateway->proxy;
    struct error error;
    if (proxy->state == PROXY_SERVING) {
        gateway_serve(box->gateway);
    } else if (!proxy_advance(proxy, &box->sandbox, &error)) {
        fail_within(&error, "cannot start the proxy");
        box_fail(box, &error);
    }
}

void serve_network(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    struct error error;
    if (loop_take(&box->gateway_event))
        advance_proxy(supervisor);
    keeper_serve(box);
    if (box->state != BOX_BUILDING || box->gateway->proxy.state != PROXY_SERVING)
        return;
    enum progress progress = keeper_install(box, &error);
    if (progress == PROGRESS_FAILED)
        box_fail(box, &error);
    if (progress != PROGRESS_DONE)
        return;
    ports_record(supervisor, notes_of(supervisor));
    say_notes_so_far(supervisor);
    sandbox_stands(supervisor);
}

static void something_failed(struct box *box, struct slot *slot, const struct report *report)
{
    if (box->state == BOX_BUILDING) {
        box->failed_mount = report->value ? &box->plan.mounts.items[report->value - 1] : NULL;
        box->needs_diagnosis = true;
        box_fail(box, &report->error);
    } else if (slot && slot->job) {
        job_fail(box, slot->job, &report->error);
    } else if (slot) {
        box->spare = slot == box->spare ? NULL : box->spare;
    } else {
        for (slot = box->slots; slot < box->slots + JOB_SLOTS; slot++)
            if (slot->job)
                job_fail(NULL, slot->job, &report->error);
        box_lose(box, "its init process failed");
    }
}

/* Init waits for this after a failure, since the network's counters can be read only through it. */
static void only_job_ended(struct box *box, struct job *job, const struct job_end *end)
{
    if (job->wants_evidence || end->wait_status != 0) {
        box->evidence = evidence_read(&box->plan, &box->sandbox);
        /* A command that gives up at a refused fork is often gone before any sample is taken. */
        if (end->killed)
            limits_saw_processes(box->limits, 1 + (uint64_t)end->killed);
    }
    lapses_look(box);
    if (box->plan.loosened.outlive_command && !job->ending.error)
        box->sandbox.pid = 0; /* init stays for what the command has left behind */
    box_end(box);
}

/* Without a cgroup, what a failed command leaves behind is the only sign of a refused fork. */
static void count_survivors(const struct box *box)
{
    scoped_arena scratch = {0};
    string_list names = {0};
    uint64_t processes = 0; /* with init in place of the command */
    list_directory(&scratch, box->sandbox.proc, ".", &names);
    each (name, &names)
        processes += isdigit((unsigned char)**name) != 0;
    limits_saw_processes(box->limits, processes);
}

static void conclude(struct supervisor *supervisor, struct job *job)
{
    struct box *box = &supervisor->box;
    bool had_no_room = job->ending.error && job->ending.error->kind == ERROR_FORK;
    bool is_last = true;
    for (const struct job *other = supervisor->jobs; other; other = other->next)
        is_last &= other == job || other->state != JOB_RUNNING;

    struct limit_usage usage = limits_usage(box->limits);
    /* Without room no job could ever run again, not even one to kill the others. */
    if (usage.out_of_memory || disk_ends(usage.disk) || (had_no_room && is_last)) {
        box_lose(box, "its background processes left no room for a command");
        return;
    }

    /*
     * The next process is forked first of all, so that it confines itself while this result is
     * written. But not while anything else lives inside, which could signal it or need its place
     * under --pids.
     */
    struct error ignored;
    bool is_empty = is_last && box->was_left_alone;
    if (is_empty && !supervisor->is_closed)
        box_fork_spare(box, &ignored);

    box->evidence = evidence_read(&box->plan, &box->sandbox);
    box->is_busy = !is_empty;
    job_conclude(box, job, &usage);
    if (is_empty)
        box->lapses.next_look = 0;
    prepare_job_ended(box->prepared);
}

bool conclude_ended_jobs(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    for (struct job *job = supervisor->jobs; job && box->state == BOX_STANDING; job = job->next) {
        if (job->state != JOB_RUNNING || !job->has_ended)
            continue;
        if (!limits_settle(box->limits, job->ended))
            return false;
        conclude(supervisor, job);
    }
    return true;
}

static void one_job_ended(struct supervisor *supervisor, struct job *job, const struct job_end *end)
{
    struct box *box = &supervisor->box;
    if (end->wait_status != 0 && !end->left_alone)
        count_survivors(box);
    if (!box->launch.runtime) {
        job->result.cpu_seconds = end->cpu_seconds;
        job->result.peak_memory = end->peak_memory;
    }
    job->ended = clock_now();
    box->was_left_alone = end->left_alone;
    conclude_ended_jobs(supervisor);
}

/* What init says of such a job is only about its stand-in. */
static void take_usage(const struct box *box, struct job *job, const struct job_end *end)
{
    job->result.cpu_seconds = end->cpu_seconds;
    job->result.peak_memory = end->peak_memory;
    job->met_pids = box->plan.limits.pids && end->killed + UINT64_C(1) >= box->plan.limits.pids;
}

static void slot_ended(struct supervisor *supervisor, struct slot *slot, const struct job_end *end)
{
    struct box *box = &supervisor->box;
    struct job *job = slot->job;
    if (!job) {
        box_free_slot(box, slot);
        return;
    }
    job->has_ended = true;
    job->wrote_blocks = end->wrote_blocks || box->launch.runtime;
    job->ending.wait_status = end->wait_status;
    job->ending.expired = end->expired;
    if (supervisor->is_lasting)
        one_job_ended(supervisor, job, end);
    else
        only_job_ended(box, job, end);
}

static void take_report(struct supervisor *supervisor, const struct report *report)
{
    struct box *box = &supervisor->box;
    struct slot *slot = report->slot < JOB_SLOTS ? &box->slots[report->slot] : NULL;
    /* NOLINTBEGIN(clang-analyzer-core.NullDereference): a report about a job names its slot. */
    switch (report->kind) {
    case REPORT_READY:
        (box->gateway ? advance_proxy : sandbox_stands)(supervisor);
        break;
    case REPORT_LISTENER:
        slot->listener = report->fd;
        break;
    case REPORT_TERMINAL:
        if (slot->job->terminal.wanted)
            slot->job->master = report->fd;
        else
            relay_take_terminal(&slot->job->relay, report->fd);
        break;
    case REPORT_NAMESPACE:
        box->sandbox.mount_namespace = report->fd;
        box->lapses.next_look = clock_now();
        break;
    case REPORT_FAILED:
        something_failed(box, slot, report);
        break;
    case REPORT_STOPPED:
        slot->job->stopped_by = report->value;
        break;
    case REPORT_USAGE:
        if (slot->job)
            take_usage(box, slot->job, &report->end);
        break;
    case REPORT_ENDED:
        slot_ended(supervisor, &box->slots[report->slot], &report->end);
        break;
    case REPORT_CLOSED:
        fd_close(&box->sandbox.channel);
        if (sandbox_has_init(&box->plan) || !box->has_stood)
            box_lose(box, "its init process was killed");
        break;
    }
    /* NOLINTEND(clang-analyzer-core.NullDereference) */
}

/* The reports of one turn are bounded, since a command can stop itself over and over. */
void hear_from_init(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    struct report report;
    for (int i = 0; i < 4 * JOB_SLOTS && box_is_alive(box) && box->sandbox.channel >= 0 &&
                    sandbox_receive(&box->sandbox, &report);
         i++)
        take_report(supervisor, &report);
}
