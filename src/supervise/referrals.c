#include "supervise/referrals.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>

#include "base/text.h"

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

static void record(const struct referrals *referrals, const struct call *call,
                   const struct seccomp_data *data, struct result *result)
{
    scoped_arena arena = {0};
    const char *detail = call->name;
    const char *allow_with = arena_printf(&arena, "--allow-syscall %s", call->name);

    if (same(call->name, "sched_setaffinity") && referrals->filter.fixed_affinity) {
        allow_with = "--cpus none";
    } else if (call->verdict == CALL_ALLOW && same(call->name, "ioctl")) {
        detail = "ioctl, to type into a terminal";
        allow_with = NULL;
    } else if (call->verdict == CALL_ALLOW && same(call->name, "clone")) {
        detail = "clone, with a new namespace";
    } else if (call->verdict == CALL_ALLOW) {
        detail = arena_printf(&arena, "%s, of family %d", call->name, (int)data->args[0]);
    }
    result_block(result, WALL_SYSCALL, detail, allow_with);
}

void referrals_answer(struct referrals *referrals, int listener, struct result *result)
{
    struct seccomp_notif referral = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &referral) < 0)
        return; /* the caller was interrupted or killed meanwhile */

    const struct call *call = call_by_number(referrals, referral.data.nr);
    struct seccomp_notif_resp answer = {.id = referral.id, .error = -EPERM};
    if (call && call->verdict == CALL_PATHS) {
        referrals->why.plan = referrals->plan;
        referrals->why.arena = referrals->arena;
        why_observe(&referrals->why, referrals->sandbox->root, listener, &referral);
        answer = (struct seccomp_notif_resp){.id = referral.id,
                                             .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    } else if (call && call->verdict == CALL_DECLINE) {
        answer.error = -ENOSYS;
        if (!referrals->declined)
            referrals->declined = call->name;
    } else if (call && result) {
        record(referrals, call, &referral.data, result);
    }
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

void referrals_report(struct referrals *referrals, struct result *result)
{
    if (referrals->declined && result->exit_code != 0)
        result_block(result, WALL_SYSCALL, referrals->declined,
                     "--allow-syscall io_uring_setup,io_uring_enter,io_uring_register");
    referrals->declined = NULL;
    why_report(&referrals->why, result);
}
