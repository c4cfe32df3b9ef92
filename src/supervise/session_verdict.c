/* How a call of a session ended, and which walls it hit. */
#include <ctype.h>
#include <signal.h>

#include "base/clock.h"
#include "base/files.h"
#include "report/verdict.h"
#include "supervise/gateway.h"
#include "supervise/session_parts.h"

void slot_judge_interrupted(const struct tenure *tenure, const struct slot *slot, int signal,
                            bool out_of_memory)
{
    struct result *result = &slot->call->result;
    if (out_of_memory)
        verdict_out_of_memory(result, &tenure->box.plan);
    else if (slot->cancelled_by || signal)
        verdict_cancelled(result, slot->cancelled_by ? slot->cancelled_by : signal);
    else if (slot->call->timeout_ms &&
             result->duration >= (int64_t)slot->call->timeout_ms * MILLISECOND)
        verdict_timeout(result, slot->call->timeout_ms);
    else
        verdict_ended(result, &tenure->box.plan, SIGKILL);
}

static double in_seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

void slot_judge(const struct box *box, const struct slot *slot, const struct outcome *outcome)
{
    struct result *result = &slot->call->result;
    if (outcome->fork_error)
        verdict_not_started(result, box, slot->call->argv.items[0], outcome->fork_error);
    else if (slot->cancelled_by)
        verdict_cancelled(result, slot->cancelled_by);
    else if (outcome->expired)
        verdict_timeout(result, slot->call->timeout_ms);
    else
        verdict_ended(result, &box->plan, outcome->wait_status);
    result->cpu_seconds = in_seconds(outcome->usage.ru_utime) + in_seconds(outcome->usage.ru_stime);
    result->peak_memory = (uint64_t)outcome->usage.ru_maxrss * 1024;
}

void tenure_read_evidence(struct tenure *tenure, uint64_t forks_refused)
{
    tenure->evidence = evidence_read(&tenure->box);
    tenure->evidence.forks_refused = forks_refused;
}

void slot_report_walls(struct tenure *tenure, const struct slot *slot)
{
    struct result *result = &slot->call->result;
    const struct evidence *now = &tenure->evidence, *before = &slot->before;
    struct evidence during = {
        .unrouted = now->unrouted > before->unrouted,
        .unanswered = now->unanswered > before->unanswered,
        .forks_refused = now->forks_refused > before->forks_refused,
    };
    if (tenure->box.gateway)
        gateway_report(tenure->box.gateway, result);
    if (!slot->never_ran)
        evidence_report(&tenure->box, &during, result);
    referrals_report(&tenure->referrals, result);
}

/* Without a cgroup, what a failed command leaves behind is the only sign of a refused fork. */
void tenure_count_survivors(const struct tenure *tenure)
{
    const struct box *box = &tenure->box;
    scoped_arena scratch = {0};
    string_list names = {0};
    uint64_t processes = 0; /* with init in place of the command */
    list_directory(&scratch, box->sandbox.proc, ".", &names);
    each (name, &names)
        processes += isdigit((unsigned char)**name) != 0;
    limits_witness(box->limits, processes);
}
