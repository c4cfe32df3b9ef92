/* Turns the refused paths into a few flags to suggest, none of which opens a secret. */
#pragma once

#include "plan/plan.h"
#include "spec/result.h"

struct refusal {
    const char *path;   /* inside */
    const char *source; /* on the host */
    bool write, read_only, folder;
    bool undone;        /* the command went on to make the path for itself */
    const char *remedy; /* "--git rw", say; "" if there is none; NULL for --ro or --rw */
};
typedef LIST(struct refusal) refusal_list;

void why_suggest(const struct plan *plan, const refusal_list *refusals, struct result *result);
