#include <stdio.h>

#include "base/data.h"
#include "base/text.h"
#include "report/hints/hints.h"

/* The port of an HTTP URL with that host in the command line: 0 if it has none, -1 for no URL. */
static long port_in_url(struct arena *arena, const string_list *argv, const char *name)
{
    const char *line = text_join(arena, argv, " ");
    for (const char *at = line; (at = strcasestr(at, "http")); at++) {
        const char *host = at + strlen("http") + (at[strlen("http")] == 's');
        if (!starts_with(host, "://") || strncasecmp(host + strlen("://"), name, strlen(name)) != 0)
            continue;
        const char *rest = host + strlen("://") + strlen(name);
        uint64_t port = 0;
        if (*rest == ':' &&
            text_to_number(arena_strndup(arena, rest + 1, strspn(rest + 1, "0123456789")),
                           UINT16_MAX, &port))
            return (long)port;
        if (strchr("/?#'\" ;)", *rest))
            return 0;
    }
    return -1;
}

void hint_at_lookup(const struct plan *plan, const string_list *argv, const char *name,
                    struct result *result)
{
    scoped_arena arena = {0};
    const char *detail = arena_printf(&arena, "a lookup of %s", name), *option;
    long port = port_in_url(&arena, argv, name);
    if (plan->network && plan->network->proxy_port) {
        /* With an allowlist, --net host is no advice: it would undo the list. */
        detail = arena_printf(&arena, "%s, by a program that does not use the proxy", detail);
        option = NULL;
    } else if (port >= 0) {
        option = arena_printf(&arena, port ? "--allow-host %s:%ld" : "--allow-host %s", name, port);
    } else if (plan->context->is_live) {
        /* A host can be added while it runs, which a profile or the host's network cannot. */
        detail = arena_printf(&arena, "%s (HTTP can be allowed)", detail);
        option = arena_printf(&arena, "--allow-host %s", name);
    } else if (strstr(data_text("install.conf"), arena_printf(&arena, "host = %s\n", name))) {
        option = "-p install";
    } else {
        /* Only a program that honours HTTPS_PROXY gets through with an allowlist. */
        detail = arena_printf(&arena, "%s (for HTTP, --allow-host %s is enough)", detail, name);
        option = plan->network ? NULL : "--net host";
    }
    result_block(result, WALL_NETWORK, detail, option);
}

/* The kernel lists the listeners first, and takes long over the connections that follow them. */
static bool has_listener(const char *table, uint16_t port)
{
    enum { LISTENING = 0x0a };
    char line[256], address[33];
    unsigned listed, state = LISTENING;
    bool found = false;
    FILE *file = fopen(table, "re");
    while (file && !found && state == LISTENING && fgets(line, sizeof line, file)) {
        /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
        if (sscanf(line, "%*d: %32[0-9A-F]:%x %*s %x", address, &listed, &state) != 3)
            continue;
        bool is_on_loopback = !address[strspn(address, "0")] || ends_with(address, "0100007F") ||
                              same(address, "00000000000000000000000001000000");
        found = state == LISTENING && listed == port && is_on_loopback;
    }
    if (file)
        fclose(file);
    return found;
}

void hint_at_port(uint16_t port, struct result *result)
{
    if (has_listener("/proc/self/net/tcp", port) || has_listener("/proc/self/net/tcp6", port))
        result_block(result, WALL_NETWORK,
                     arena_printf(result->arena, "localhost:%u is a server of the host's", port),
                     arena_printf(result->arena, "--reach %u", port));
}
