#include "supervise/evidence.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/statfs.h>

#include "base/fd.h"
#include "base/text.h"
#include "report/hints/hints.h"
#include "sandbox/network.h"
#include "spec/units.h"

/* /proc/net/snmp has a line of names for each protocol, and then a line of numbers. */
static uint64_t snmp_counter(const char *text, const char *name)
{
    const char *at = strstr(text, name), *number = at ? strchr(at, '\n') : NULL;
    for (; number && at >= text && *at != '\n'; at--)
        number = *at == ' ' ? strchr(number + 1, ' ') : number;
    return number ? strtoull(number, NULL, 10) : 0;
}

struct evidence evidence_read(const struct plan *plan, const struct sandbox *sandbox)
{
    struct evidence evidence = {0};
    char text[8192];
    if (!has_own_network(plan))
        return evidence;
    if (read_setting(sandbox->proc, "1/net/snmp", text, sizeof text))
        evidence.unrouted = snmp_counter(text, " OutNoRoutes");
    if (read_setting(sandbox->proc, "1/net/snmp6", text, sizeof text))
        evidence.unrouted += text_field(text, "Ip6OutNoRoutes");
    return evidence;
}

static void report_scratch(const struct plan *plan, const struct sandbox *sandbox,
                           struct result *result)
{
    const unsigned writable_scratch = MOUNT_SCRATCH | MOUNT_WRITABLE;
    struct arena *arena = result->arena;
    size_t index = 0;
    each (mount, &plan->mounts) {
        struct statfs use;
        if ((mount->flags & writable_scratch) != writable_scratch ||
            index == sandbox->scratch_count)
            continue;
        int fd = sandbox->scratch[index++];
        hint_at_dropped_output(plan, mount, fd, result);
        if (fstatfs(fd, &use) < 0 || (use.f_bavail && use.f_ffree))
            continue;
        uint64_t size = use.f_blocks * (uint64_t)use.f_bsize;
        result_block(
            result, WALL_DISK,
            arena_printf(arena, "%s is full, at %s", mount->dest, format_size(arena, size)),
            arena_printf(arena, "--tmp-size %s", format_size(arena, 2 * size)));
    }
}

void evidence_report(const struct plan *plan, const struct sandbox *sandbox, struct evidence before,
                     struct evidence now, struct result *result)
{
    struct arena *arena = result->arena;
    uint64_t pids = plan->limits.pids;

    if (now.forks_refused > before.forks_refused && pids)
        result_block(result, WALL_PIDS, arena_printf(arena, "limit %" PRIu64, pids),
                     arena_printf(arena, "--pids %" PRIu64, 2 * pids));
    /* With an allowlist, --net host is no advice: it would undo the list. */
    const char *open_network = plan->network ? NULL : "--net host";
    if (now.unrouted > before.unrouted)
        result_block(result, WALL_NETWORK, "a connection had no route out of the sandbox",
                     open_network);
    report_scratch(plan, sandbox, result);
}
