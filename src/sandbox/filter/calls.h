/* The verdict on each system call: profiles/syscalls.list, with the caller's changes. */
#pragma once

#include "sandbox/filter/filter.h"

enum call_verdict {
    CALL_ALLOW,
    CALL_PATHS,
    CALL_INSPECT,
    CALL_NESTING,
    CALL_DENY,
    CALL_DECLINE,
    CALL_ABSENT
};

struct call {
    const char *name;
    int number; /* negative if this architecture lacks it */
    enum call_verdict verdict;
    bool by_request; /* named by --allow-syscall or --deny-syscall */
};
typedef LIST(struct call) call_list;

bool list_calls(struct arena *arena, const struct filter_request *request, call_list *calls,
                struct error *error);

struct call *find_call(const call_list *calls, const char *name);

/* Whether setuid and setgid bits are refused: for root, unless --allow-syscall names chmod. */
bool checks_modes(const struct filter_request *request, const call_list *calls);
