/*
 * The kernel translates and compiles every instruction at every start. libseccomp's tree tests each
 * call by itself; this one tests runs of calls with the same verdict, in a quarter of the space.
 */
#include "sandbox/filter/allowlist.h"

#include <errno.h>
#include <seccomp.h>

/* With at most 512 runs only the first test can need a long jump, so the halves have known sizes.
 */
enum { MAX_NUMBER = 510 };

struct run {
    uint32_t first, action;
};

static void emit(struct buffer *code, struct sock_filter instruction)
{
    buffer_add(code, &instruction, sizeof instruction);
}

/* A search of `count` runs takes `count` returns and one test fewer. */
static void emit_search(struct buffer *code, const struct run *runs, size_t count)
{
    if (count == 1) {
        emit(code, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, runs->action));
        return;
    }
    size_t lower = count / 2, skip = 2 * lower - 1;
    if (skip <= UINT8_MAX) {
        emit(code,
             (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, runs[lower].first, skip, 0));
    } else {
        emit(code,
             (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, runs[lower].first, 0, 1));
        emit(code, (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, skip));
    }
    emit_search(code, runs, lower);
    emit_search(code, runs + lower, count - lower);
}

/* The calls that libseccomp has no name for are new enough to have one number everywhere. */
static int number_on(uint32_t architecture, const struct call *call)
{
    int number = seccomp_syscall_resolve_name_arch(architecture, call->name);
    return number == __NR_SCMP_ERROR ? call->number : number;
}

bool add_allowlist(struct buffer *code, const call_list *calls, bool report_paths,
                   uint32_t architecture, struct error *error)
{
    uint32_t actions[MAX_NUMBER + 2];
    for (size_t number = 0; number < COUNT(actions); number++)
        actions[number] = SCMP_ACT_ERRNO(ENOSYS);
    each (call, calls) {
        int number = number_on(architecture, call);
        bool passes = call->verdict == CALL_ALLOW || (call->verdict == CALL_PATHS && !report_paths);
        if (number > MAX_NUMBER)
            return fail(error, "the system call %s has too high a number", call->name);
        if (number >= 0 && call->verdict != CALL_ABSENT)
            actions[number] = passes ? SCMP_ACT_ALLOW : SCMP_ACT_NOTIFY;
    }

    LIST(struct run) runs = {0};
    for (uint32_t number = 0; number < COUNT(actions); number++)
        if (number == 0 || actions[number] != actions[number - 1])
            *list_push(code->arena, &runs) = (struct run){number, actions[number]};

    emit(code,
         (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)));
    emit_search(code, runs.items, runs.count);
    return true;
}
