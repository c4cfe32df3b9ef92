/* What has been added to some folders, found by walking them in a helper process. */
#pragma once

#include "base/helper.h"
#include "limits/mechanisms.h"

/* What an entry counts for besides its blocks, so that empty files count too. */
enum { ENTRY_COST = 256 };

/* Starts with `folders` and `since`, and must not move while it runs. */
struct tally {
    struct {
        uint64_t all, born;
    } found;               /* first, for it is the part that the helper sends back */
    string_list folders;   /* on the host; none lies in another */
    struct timespec since; /* in real time. A file that is born from then on counts whole. */
    struct helper helper;
    bool is_running, has_baseline;
    uint64_t baseline; /* what the first walk found, without the new files */
    int64_t began;
};

/* More than any disk has: the answer if the folders could not be walked. */
#define TALLY_UNKNOWN (INT64_C(1) << 60)

void tally_start(struct tally *tally);

/*
 * False if the walk has not ended by `moment`. The bytes that were added include the deleted files
 * that are open in the sandbox, and are negative if more was removed. `inside` is NULL until the
 * sandbox stands.
 */
bool tally_finish(struct tally *tally, const struct inside *inside, int64_t moment, int64_t *added);
