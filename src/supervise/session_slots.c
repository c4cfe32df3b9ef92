/* One call of a session, from the making of its process to its last output. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "report/verdict.h"
#include "sandbox/channel.h"
#include "supervise/session_parts.h"

_Static_assert((int)CALL_SLOTS > (int)MAX_RUNNING_CALLS, "there must be a slot for the spare");

/* How long init has to end a call, before the whole sandbox is ended instead. */
static const int64_t patience = 5 * SECOND;

static uint8_t index_of(const struct tenure *tenure, const struct slot *slot)
{
    return (uint8_t)(slot - tenure->slots);
}

/* It is given to the command's user, who could not open /dev/stdout otherwise. */
static bool make_pipe(const struct plan *plan, int *ours, int *theirs)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    *ours = ends[0];
    *theirs = ends[1];
    const struct identity *owner = &plan->identity;
    return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0 &&
           (owner->host_uid == plan->caller.uid ||
            fchown(*ours, owner->host_uid, owner->host_gid) == 0);
}

static bool make_line(int *ours, int *theirs)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    *ours = ends[0];
    *theirs = ends[1];
    return true;
}

struct slot *slot_prepare(struct tenure *tenure, struct error *error)
{
    struct slot *slot = tenure->slots;
    while (slot->taken) {
        if (++slot == tenure->slots + CALL_SLOTS) {
            fail(error, "the sandbox has too many calls");
            return NULL;
        }
    }

    *slot = (struct slot){.fds = {-1, -1, -1, -1}, .give_up = NEVER};
    int theirs[PREPARE_FDS] = {-1, -1, -1};
    const struct plan *plan = &tenure->box.plan;
    struct order order = {ORDER_PREPARE, index_of(tenure, slot)};
    slot->taken =
        (make_line(&slot->fds[SOURCE_LINE], &theirs[PREPARE_LINE]) &&
         make_pipe(plan, &slot->fds[SOURCE_OUT], &theirs[PREPARE_OUT]) &&
         make_pipe(plan, &slot->fds[SOURCE_ERR], &theirs[PREPARE_ERR]) &&
         send_with_fds(tenure->box.sandbox.channel, &order, sizeof order, theirs, PREPARE_FDS)) ||
        fail_errno(error, "ask the sandbox for a process");
    for (size_t i = 0; i < PREPARE_FDS; i++)
        fd_close(&theirs[i]);
    for (size_t i = 0; i < CALL_SOURCES && !slot->taken; i++)
        fd_close(&slot->fds[i]);
    return slot->taken ? slot : NULL;
}

static bool send_errand(const struct slot *slot, const struct plan *plan,
                        const struct session_call *call)
{
    struct arena *arena = call->result.arena;
    struct buffer errand = {.arena = arena};
    const bool has[] = {call->input >= 0, call->script >= 0};
    _Static_assert(sizeof has == offsetof(struct errand, words), "as struct errand has it");
    buffer_add(&errand, has, sizeof has);

    const char *cwd = call->cwd ? path_join(arena, plan->cwd, call->cwd) : plan->cwd;
    buffer_add(&errand, cwd, strlen(cwd) + 1);
    each (word, &call->argv)
        buffer_add(&errand, *word, strlen(*word) + 1);

    const int fds[] = {has[0] ? call->input : call->script, call->script};
    return send_with_fds(slot->fds[SOURCE_LINE], errand.bytes, errand.size, fds, has[0] + has[1]);
}

void slot_end_at(struct tenure *tenure, struct slot *slot, int64_t moment)
{
    struct order order = {ORDER_END, index_of(tenure, slot), moment};
    send_with_fds(tenure->box.sandbox.channel, &order, sizeof order, NULL, 0);
    slot->give_up = MIN(slot->give_up, moment + patience);
}

static void listen_to(struct session *session, struct slot *slot, enum source source)
{
    struct tenure *tenure = &session->tenure;
    if (events_watch(session, (struct watched){slot->fds[source], source, index_of(tenure, slot)}))
        return;
    result_note(&slot->call->result, "hutch could not watch the command, and ended it: %s.",
                strerror(errno));
    slot_end_at(tenure, slot, clock_now());
}

bool slot_launch(struct session *session, struct session_call *call, struct error *error)
{
    struct tenure *tenure = &session->tenure;
    int64_t began = clock_now();
    struct slot *slot = tenure->spare;
    /* If the process is gone already, its line or its outcome will say why. */
    if (!send_errand(slot, &tenure->box.plan, call) && errno != EPIPE && errno != ECONNRESET)
        return fail_errno(error, "send the command");
    tenure->spare = NULL;

    slot->call = call;
    slot->began = began;
    slot->before = tenure->evidence;
    tenure->running++;
    tenure->quiet = false;
    for (size_t i = 0; i < COUNT(slot->captures); i++)
        slot->captures[i] = (struct capture){call->result.arena, capture_limit(session->spec)};
    if (call->timeout_ms)
        slot_end_at(tenure, slot, began + (int64_t)call->timeout_ms * MILLISECOND);
    for (enum source source = 0; source <= SOURCE_LINE; source++)
        listen_to(session, slot, source);
    return true;
}

static size_t read_output(struct session *session, struct slot *slot, enum source source)
{
    char bytes[64 * 1024];
    ssize_t got = read(slot->fds[source], bytes, sizeof bytes);
    if (got > 0)
        capture_add(&slot->captures[source], bytes, (size_t)got);
    else if (got == 0 || errno != EAGAIN)
        events_close(session, &slot->fds[source]);
    return got > 0 ? (size_t)got : 0;
}

static void explain_no_start(const struct box *box, struct session_call *call,
                             const struct report *report)
{
    struct result *result = &call->result;
    verdict_not_started(result, box, call->argv.items[0], report->error.code);
    if (report->value == NO_DIRECTORY)
        result->message = arena_printf(result->arena, "The command %s.", report->error.text);
}

static void read_line(struct session *session, struct slot *slot)
{
    struct sandbox from = sandbox_empty();
    struct report report;
    from.channel = slot->fds[SOURCE_LINE];
    sandbox_receive(&from, &report);

    if (report.kind == REPORT_FILTERED) {
        slot->fds[SOURCE_REFERRALS] = from.referrals;
        listen_to(session, slot, SOURCE_REFERRALS);
        return;
    }
    if (report.kind == REPORT_NOT_STARTED)
        explain_no_start(&session->tenure.box, slot->call, &report);
    if (report.kind == REPORT_FAILED) {
        result_fail(&slot->call->result, &report.error);
        slot_end_at(&session->tenure, slot, clock_now());
    }
    slot->never_ran = report.kind != REPORT_GONE;
    events_close(session, &slot->fds[SOURCE_LINE]);
}

void slot_serve(struct session *session, struct slot *slot, enum source source, uint32_t events)
{
    if (source == SOURCE_LINE)
        read_line(session, slot);
    else if (source != SOURCE_REFERRALS)
        read_output(session, slot, source);
    else if (events & EPOLLIN)
        referrals_answer(&session->tenure.referrals, slot->fds[source], &slot->call->result);
    else
        events_close(session, &slot->fds[source]);
}

/* What is in the pipe now was printed in time. A background process could add to it for ever. */
static struct captured drain_output(struct session *session, struct slot *slot, enum source source)
{
    int waiting = 0;
    if (slot->fds[source] >= 0 && ioctl(slot->fds[source], FIONREAD, &waiting) == 0)
        for (size_t total = 0, got = 1; got && total <= (size_t)waiting; total += got)
            got = read_output(session, slot, source);
    return capture_finish(&slot->captures[source]);
}

void slot_drain(struct session *session, struct slot *slot)
{
    while (slot->fds[SOURCE_LINE] >= 0 &&
           poll(&(struct pollfd){slot->fds[SOURCE_LINE], POLLIN}, 1, 0) == 1)
        read_line(session, slot);

    struct result *result = &slot->call->result;
    result->out = drain_output(session, slot, SOURCE_OUT);
    result->err = drain_output(session, slot, SOURCE_ERR);
    result->duration = clock_now() - slot->began;
}

void slot_release(struct session *session, struct slot *slot)
{
    struct tenure *tenure = &session->tenure;
    for (enum source source = 0; source <= SOURCE_LINE; source++) {
        int *fd = &slot->fds[source];
        bool in_use = *fd >= 0 && slot->call && !tenure->quiet && source != SOURCE_LINE;
        if (in_use && !keep_leftover(session, fd, source) && source != SOURCE_REFERRALS)
            result_note(&slot->call->result,
                        "Too many background processes hold their calls' output, so this call's "
                        "get SIGPIPE if they print. Redirect their output to a file.");
        events_close(session, fd);
    }
    if (slot->call)
        slot->call->finished = true;
    if (slot == tenure->spare)
        tenure->spare = NULL;
    *slot = (struct slot){0};
}
