#include "limits/cgroup2/bounds.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/fd.h"
#include "base/text.h"
#include "limits/leaf.h"

const struct bound_names bound_names[BOUND_COUNT] = {
    [BOUND_MEMORY] = {"memory", "memory.max", "MemoryMax"},
    [BOUND_MEMORY_HIGH] = {"memory", "memory.high", "MemoryHigh"},
    [BOUND_SWAP] = {"memory", "memory.swap.max", "MemorySwapMax"},
    [BOUND_PIDS] = {"pids", "pids.max", "TasksMax"},
    [BOUND_CPU] = {"cpu", "cpu.max", "CPUQuotaPerSecUSec"},
};

/* Limits whose controllers systemd does not delegate. Their files are blank until they are set. */
static const char *const unrepeatable[] = {"cpuset.cpus", "cpuset.mems", "io.max"};

/* In microseconds. The kernel takes no quota below a millisecond and no period above a second. */
enum { SHORTEST_QUOTA = 1000, USUAL_PERIOD = 100000, ONE_SECOND = 1000000 };

/* "max", a number, or for cpu.max either of those and then a period. */
static uint64_t parse_bound(const char *text)
{
    char *rest;
    uint64_t value = strtoull(text, &rest, 10);
    if (rest == text)
        return UNLIMITED;
    uint64_t period = strtoull(rest, NULL, 10);
    return period ? value * ONE_SECOND / period : value;
}

/* A controller that is off has no files, and sets no limit. */
static bool read_limit(int cgroup, const char *file, char *text, size_t size, struct error *error)
{
    return read_setting(cgroup, file, text, size) || errno == ENOENT ||
           fail_errno(error, "read the caller's %s", file);
}

bool bounds_read(struct bounds *bounds, int cgroup, struct error *error)
{
    char text[64];
    for (enum bound bound = 0; bound < BOUND_COUNT; bound++) {
        if (!read_limit(cgroup, bound_names[bound].file, text, sizeof text, error))
            return false;
        bounds_lower(bounds, bound, parse_bound(text));
    }
    for (size_t i = 0; i < COUNT(unrepeatable); i++) {
        if (!read_limit(cgroup, unrepeatable[i], text, sizeof text, error))
            return false;
        if (*text_trim(text))
            return fail(error, "another cgroup would escape the caller's %s", unrepeatable[i]);
    }
    return true;
}

static bool write_cpu_bound(int cgroup, uint64_t each_second, struct error *error)
{
    char text[64];
    int period =
        each_second < SHORTEST_QUOTA * (ONE_SECOND / USUAL_PERIOD) ? ONE_SECOND : USUAL_PERIOD;
    snprintf(text, sizeof text, "%" PRIu64 " %d", each_second / (ONE_SECOND / period), period);
    return write_setting(cgroup, "cpu.max", text) || fail_errno(error, "set cpu.max to %s", text);
}

bool bounds_write(const struct bounds *bounds, int cgroup, struct error *error)
{
    for (enum bound bound = 0; bound < BOUND_COUNT; bound++) {
        uint64_t most = bounds->most[bound];
        if (most != UNLIMITED &&
            !(bound == BOUND_CPU ? write_cpu_bound(cgroup, most, error)
                                 : set_number(cgroup, bound_names[bound].file, most, error)))
            return false;
    }
    return true;
}
