/* The verdicts on all system calls, as a binary search in BPF. */
#pragma once

#include "base/text.h"
#include "sandbox/filter/calls.h"

/* Appends the program to `code`. It trusts that the call is of this architecture. */
bool add_allowlist(struct buffer *code, const call_list *calls, bool report_paths,
                   uint32_t architecture, struct error *error);
