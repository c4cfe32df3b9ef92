#include "supervise/referrals.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/text.h"
#include "plan/workspace.h"
#include "supervise/inspect.h"

static const struct call *call_by_number(struct referrals *referrals, int number)
{
    struct error unused;
    if (!referrals->calls.count)
        list_calls(referrals->arena, &referrals->filter, &referrals->calls, &unused);
    each (call, &referrals->calls)
        if (call->number == number)
            return call;
    return NULL;
}

static int deny(const struct plan *plan, const struct call *call, const struct seccomp_data *data,
                struct result *result)
{
    const char *detail = call->name;
    const char *allow_with = arena_printf(result->arena, "--allow-syscall %s", call->name);
    if (call->verdict == CALL_ALLOW && same(call->name, "ioctl")) {
        detail = "ioctl, to type into a terminal";
        allow_with = NULL;
    } else if (call->verdict == CALL_ALLOW && same(call->name, "clone")) {
        detail = "clone, with a new namespace";
    } else if (call->verdict == CALL_ALLOW) {
        /* ss and a hutch inside ask for the list of sockets in this way, and do without it. */
        if (data->args[0] == AF_NETLINK && data->args[2] == NETLINK_SOCK_DIAG)
            return EPERM;
        detail = arena_printf(result->arena, "%s, of family %d", call->name, (int)data->args[0]);
    }
    if ((same(call->name, "clone") || same(call->name, "unshare")) &&
        data->args[0] & CLONE_NEWUSER && !call->by_request) {
        /* The kernel refuses this pair too. With it a hutch inside asks whether it may nest. */
        if (same(call->name, "clone") && data->args[0] & CLONE_FS)
            return EPERM;
        allow_with = plan->identity.host_uid == 0 ? NULL : "--nesting yes";
    }
    result_block(result, WALL_SYSCALL, detail, allow_with);
    return EPERM;
}

static int observe(const struct referrals *referrals, int listener,
                   const struct seccomp_notif *referral, struct why *why)
{
    const struct plan *plan = referrals->plan;
    bool has_git = plan->git && plan->git->repositories.count;
    if (referral->data.nr == SYS_exit_group) {
        if (has_git && plan->spec->git == GIT_RO)
            why_observe_fatal_exit(why, referral);
    } else if (referrals->filter.report_paths || (referral->data.nr == SYS_openat && has_git)) {
        why_observe(why, referrals->sandbox->root, listener, referral);
    }
    return LET_THROUGH;
}

static int decide(struct referrals *referrals, int listener, const struct seccomp_notif *referral,
                  struct observed *observed, struct result *result)
{
    /* These are referred in every run, for git's sake, or in every draft. */
    if (referral->data.nr == SYS_exit_group ||
        ((referral->data.nr == SYS_openat || is_rename(referral->data.nr)) &&
         !referrals->filter.rule_count))
        return observe(referrals, listener, referral, &observed->why);
    /* Unless a rule may deny it, an inspected call is known without reading the whole list. */
    inspector *inspect = find_inspector(referral->data.nr);
    const struct call *call = inspect && !referrals->filter.rule_count
                                  ? NULL
                                  : call_by_number(referrals, referral->data.nr);
    if (inspect && (!call || call->verdict != CALL_DENY))
        return inspect(referrals, referral, result);
    if (!call)
        return EPERM;
    if (call->verdict == CALL_DECLINE) {
        observed->declined = observed->declined ?: call->name;
        return ENOSYS;
    }
    return call->verdict == CALL_PATHS ? observe(referrals, listener, referral, &observed->why)
                                       : deny(referrals->plan, call, &referral->data, result);
}

/* False if it is too early for that. Directories are made movable one at a time. */
static bool answer(struct referrals *referrals, int listener, const struct seccomp_notif *referral,
                   int code)
{
    bool is_noted =
        code == LET_THROUGH && referrals->filter.report_renames && is_rename(referral->data.nr);
    if (code == ASK_AGAIN || (is_noted && renames_are_busy(&referrals->renames)))
        return false;
    if (is_noted &&
        renames_observe(&referrals->renames, referrals->sandbox->root, listener, referral))
        return true;
    struct seccomp_notif_resp response = {.id = referral->id};
    if (code == LET_THROUGH)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else
        response.error = -code;
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
    return true;
}

void referrals_answer(struct referrals *referrals, int listener, struct observed *observed,
                      struct result *result)
{
    struct seccomp_notif referral = {0};
    /* It fails if the caller was interrupted or killed meanwhile. */
    if (referrals->is_holding || ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &referral) < 0)
        return;

    scoped_arena scratch = {0};
    struct result unread = {.arena = &scratch};
    struct observed unreported = {0};
    result = result ?: &unread;
    observed = observed ?: &unreported;
    observed->why.plan = referrals->plan;
    observed->why.arena = result->arena;
    referrals->asked = clock_now();
    if (answer(referrals, listener, &referral,
               decide(referrals, listener, &referral, observed, result)))
        return;

    referrals->held = referral;
    referrals->held_listener = fcntl(listener, F_DUPFD_CLOEXEC, 0);
    referrals->is_holding = referrals->held_listener >= 0;
    if (!referrals->is_holding)
        answer(referrals, listener, &referral, ENOMEM);
}

void referrals_watch(const struct referrals *referrals, struct loop *loop)
{
    if (referrals->is_holding)
        loop_wake_at(loop, clock_now() + SETTLING_PAUSE);
}

static void let_go(struct referrals *referrals)
{
    if (referrals->is_holding)
        fd_close(&referrals->held_listener);
    referrals->is_holding = false;
}

void referrals_serve(struct referrals *referrals)
{
    if (!referrals->is_holding)
        return;
    scoped_arena scratch = {0};
    struct seccomp_notif *call = &referrals->held;
    inspector *inspect = find_inspector(call->data.nr);
    /* If the caller has gone, its pid may be another's. */
    if (ioctl(referrals->held_listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) < 0 ||
        answer(referrals, referrals->held_listener, call,
               inspect ? inspect(referrals, call, &(struct result){&scratch}) : LET_THROUGH))
        let_go(referrals);
}

void referrals_close(struct referrals *referrals)
{
    let_go(referrals);
    renames_finish(&referrals->renames);
}

void referrals_report(const struct referrals *referrals, struct observed *observed,
                      struct result *result)
{
    /* Programs try io_uring and do without, so only --why suspects it. */
    if (observed->declined && result->exit_code != 0 && referrals->plan->spec->why)
        result_block(result, WALL_SYSCALL, observed->declined,
                     "--allow-syscall io_uring_setup,io_uring_enter,io_uring_register");
    observed->declined = NULL;
    why_report(&observed->why, result);
}
