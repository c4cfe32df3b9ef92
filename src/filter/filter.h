/* The seccomp filter, made from profiles/syscalls.list. */
#pragma once

#include <linux/filter.h>

#include "spec/spec.h"

struct filter_request {
    const struct syscall_rule *rules; /* --allow-syscall and --deny-syscall, in order */
    size_t rule_count;
    bool fixed_affinity; /* the cpu limit rests on the affinity mask */
    bool report_paths;   /* --why: calls that take a path go by the supervisor first */
};

/* Takes a filter compiled at build time if one fits, and compiles one otherwise. */
bool filter_select(struct arena *arena, const struct filter_request *request,
                   struct sock_fprog *filter, struct error *error);

/* What the supervisor is to answer when the filter refers a call to it. */
enum referral {
    REFERRAL_DENY,    /* EPERM, and an entry in `blocked` */
    REFERRAL_DECLINE, /* ENOSYS, which programs expect; an entry only if the command fails */
    REFERRAL_OBSERVE, /* let it go on */
};

enum referral filter_referral(const struct filter_request *request, int number);

const char *filter_call_name(struct arena *arena, int number);
