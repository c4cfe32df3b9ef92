#include "supervise/evidence.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/fd.h"
#include "base/text.h"
#include "sandbox/network.h"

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

void evidence_report(const struct plan *plan, struct evidence before, struct evidence now,
                     struct result *result)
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
}
