#include "sandbox/filter/calls.h"

#include <seccomp.h>
#include <stdlib.h>

#include "base/data.h"
#include "base/text.h"

struct call *find_call(const call_list *calls, const char *name)
{
    each (call, calls)
        if (same(call->name, name))
            return call;
    return NULL;
}

static bool read_row(struct arena *arena, const string_list *row, call_list *calls,
                     struct error *error)
{
    static const char *const verdicts[] = {
        [CALL_ALLOW] = "allow",     [CALL_PATHS] = "paths", [CALL_INSPECT] = "inspect",
        [CALL_NESTING] = "nesting", [CALL_DENY] = "deny",   [CALL_DECLINE] = "decline",
    };
    size_t verdict = 0;
    while (!same(row->items[0], verdicts[verdict]))
        if (++verdict == COUNT(verdicts))
            return fail(error, "syscalls.list: '%s' is not a verdict", row->items[0]);

    for (size_t i = 1; i < row->count; i++) {
        char *given = arena_strdup(arena, row->items[i]), *name = strsep(&given, "=");
        uint64_t number = 0;
        int known = seccomp_syscall_resolve_name(name);
        if (known == __NR_SCMP_ERROR && !(given && text_to_number(given, INT32_MAX, &number)))
            return fail(error, "syscalls.list: '%s' is not a system call", name);
        *list_push(arena, calls) = (struct call){
            .name = name,
            .number = known == __NR_SCMP_ERROR ? (int)number : known,
            .verdict = (enum call_verdict)verdict,
        };
    }
    return true;
}

static bool apply_rule(struct arena *arena, const struct syscall_rule *rule, call_list *calls,
                       struct error *error)
{
    if (!rule->allow && (same(rule->name, "execve") || same(rule->name, "sendmsg") ||
                         same(rule->name, "exit_group")))
        return fail(error, "%s: hutch cannot start a command without %s", rule->origin.label,
                    rule->name);

    struct call *call = find_call(calls, rule->name);
    if (!call) {
        int number = seccomp_syscall_resolve_name(rule->name);
        if (number == __NR_SCMP_ERROR) {
            string_list names = {0};
            each (known, calls)
                *list_push(arena, &names) = known->name;
            const char *nearest = text_nearest(rule->name, &names);
            fail(error, "%s: there is no system call '%s'", rule->origin.label, rule->name);
            return nearest ? fail_hint(error, "did you mean '%s'?", nearest) : false;
        }
        call = list_push(arena, calls);
        *call = (struct call){.name = rule->name, .number = number};
    }
    /* --allow-syscall is no way to lift a limit on the disk. */
    call->verdict = !rule->allow                    ? CALL_DENY
                    : same(call->name, "fallocate") ? CALL_INSPECT
                                                    : CALL_ALLOW;
    call->by_request = true;
    return true;
}

bool checks_modes(const struct filter_request *request, const call_list *calls)
{
    const struct call *call = find_call(calls, "chmod");
    return request->acts_as_root && !(call->by_request && call->verdict == CALL_ALLOW);
}

bool list_calls(struct arena *arena, const struct filter_request *request, call_list *calls,
                struct error *error)
{
    row_list rows = data_rows(arena, "syscalls.list");
    each (row, &rows)
        if (!read_row(arena, row, calls, error))
            return false;
    each (call, calls)
        if (call->verdict == CALL_NESTING)
            call->verdict = request->nesting ? CALL_ALLOW : CALL_DENY;
    for (size_t i = 0; i < request->rule_count; i++)
        if (!apply_rule(arena, &request->rules[i], calls, error))
            return false;

    /* These two would get round the check of modes. Without them programs use the older calls. */
    if (checks_modes(request, calls))
        find_call(calls, "openat2")->verdict = find_call(calls, "fchmodat2")->verdict = CALL_ABSENT;
    return true;
}
