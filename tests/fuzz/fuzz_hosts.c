/* A rule, a newline and a target. The matcher is held against fnmatch, and the parser against the
 * resolver's own idea of what is an address. */
#include <arpa/inet.h>
#include <assert.h>
#include <fnmatch.h>

#include "base/text.h"
#include "proxy/upstream.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_spelling(struct arena *arena, const struct endpoint *endpoint)
{
    struct endpoint again;
    struct error error;
    bool parsed = endpoint_parse(&again, span_of(endpoint_text(arena, endpoint, 0)), &error);
    assert(parsed && same(again.host, endpoint->host) && again.port == endpoint->port);

    struct in_addr lax;
    struct in6_addr strict;
    bool resolver_sees_address = inet_aton(endpoint->host, &lax);
    bool is_address = host_address(endpoint->host, &strict);
    assert(is_address || !resolver_sees_address);
    assert(!is_address || same(address_endpoint(&strict, 0).host, endpoint->host));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_arena arena = {0};
    struct span rest = {(const char *)data, size}, first = span_take_until(&rest, "\n");
    const char *text = arena_strndup(&arena, first.bytes, first.size);
    upstream_authorization(&arena, text);

    struct endpoint target;
    struct error error;
    if (!span_skip(&rest, "\n") || !endpoint_parse(&target, rest, &error))
        return 0;
    check_spelling(&arena, &target);
    upstream_bypassed(&(string_list){&text, 1, 1}, &target);

    struct host_rule rule;
    if (!host_rule_parse(&rule, text, &error))
        return 0;
    check_spelling(&arena, &rule.endpoint);

    const char *pattern = arena_printf(&arena, rule.wildcard ? "?*.%s" : "%s", rule.endpoint.host);
    uint16_t port = rule.endpoint.port;
    bool expected = fnmatch(pattern, target.host, 0) == 0 &&
                    (port ? port == target.port : target.port == 80 || target.port == 443);
    struct network_plan network = {.hosts = {&rule, 1, 1}};
    assert((policy_match(&network, &target) != NULL) == expected);
    return 0;
}
