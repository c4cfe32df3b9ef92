/* The seccomp filter, made from profiles/syscalls.list. */
#pragma once

#include <linux/filter.h>

#include "spec/spec.h"

struct filter_request {
    const struct syscall_rule *rules; /* --allow-syscall and --deny-syscall, in order */
    size_t rule_count;
    bool fixed_affinity;   /* the cpu limit rests on the affinity mask */
    bool fixed_core_limit; /* the plan's `core_limit` is not 0, and must not be lowered to it */
    bool acts_as_root;     /* on the host, where a setuid file that it left would be root's */
    bool pretends_root;    /* calls that need more ids than one report success, and do nothing */
    bool nesting;          /* namespaces and mounts are allowed */
    bool may_listen;       /* only for a filter that is loaded without its referrals */
    bool report_paths;     /* --why: calls that take a path go by the supervisor first */
    bool report_renames;   /* so do renames, which an overlay cannot make of every folder */
};

/*
 * A filter refers some calls to the supervisor. Each referral carries the errno, or this, that
 * stands in for the answer where there can be no listener.
 */
enum { UNHEARD_PASSES = 0xffff };

/* Takes a filter compiled at build time if one fits, and compiles one otherwise. */
bool filter_select(struct arena *arena, const struct filter_request *request,
                   struct sock_fprog *filter, struct error *error);

/* `architecture` is libseccomp's token for it, which is the kernel's too. */
bool filter_compile(struct arena *arena, const struct filter_request *request,
                    uint32_t architecture, struct sock_fprog *filter, struct error *error);

/* Equal for requests that give the same filter. */
const char *filter_key(struct arena *arena, const struct filter_request *request);

/* Written by precompile/main.c. Ends with an entry whose key is NULL. */
extern const struct precompiled {
    const char *key;
    struct sock_fprog filter;
} precompiled_filters[];
