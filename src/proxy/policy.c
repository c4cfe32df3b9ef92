#include "proxy/policy.h"

#include "base/text.h"
#include "proxy/keys/grant.h"

bool host_rule_parse(struct host_rule *rule, const char *text, struct error *error)
{
    struct span rest = span_of(text);
    struct url url = url_split(rest);
    if (url.scheme.size)
        return fail(error, "give a host and not a URL, as in %.*s", SPAN_ARGUMENTS(url.authority));
    if (same(text, "*"))
        return fail(error, "to allow every host, use --net host");

    *rule = (struct host_rule){.wildcard = span_skip(&rest, "*.")};
    if (memchr(rest.bytes, '*', rest.size))
        return fail(error, "a '*' stands only at the start, as in *.example.org");
    if (!endpoint_parse(&rule->endpoint, rest, error))
        return false;

    struct in6_addr address;
    if (rule->wildcard && host_address(rule->endpoint.host, &address))
        return fail(error, "a '*' cannot stand before an address");
    return true;
}

static bool matches(const struct host_rule *rule, const struct endpoint *target)
{
    const struct endpoint *listed = &rule->endpoint;
    bool port_fits = listed->port ? target->port == listed->port
                                  : target->port == HTTP_PORT || target->port == HTTPS_PORT;
    return port_fits && (rule->wildcard ? host_is_below(target->host, listed->host)
                                        : same(target->host, listed->host));
}

const struct host_rule *policy_match(const struct network_plan *network,
                                     const struct endpoint *target)
{
    each (rule, &network->hosts)
        if (matches(rule, target))
            return rule;
    return NULL;
}

bool policy_has_key(const struct network_plan *network, const struct endpoint *target)
{
    each (rule, &network->hosts)
        if (rule->has_key && is_server_of(&rule->endpoint, target))
            return true;
    return false;
}

/* An address that is listed with no port vouches for whichever port the name was allowed on. */
static bool vouches_for(const struct host_rule *rule, const struct endpoint *address,
                        enum scope scope)
{
    const struct endpoint *listed = &rule->endpoint;
    if (rule->wildcard || (listed->port && listed->port != address->port))
        return false;
    return same(listed->host, address->host) ||
           (scope == SCOPE_LOOPBACK && same(listed->host, "localhost"));
}

bool policy_allows_address(const struct network_plan *network, const struct endpoint *target,
                           const struct in6_addr *address)
{
    enum scope scope = address_scope(address);
    if (scope == SCOPE_PUBLIC)
        return true;

    struct endpoint resolved = address_endpoint(address, target->port);
    each (rule, &network->hosts) {
        /* No index is served from a link-local address, but a cloud's credentials are. */
        if (rule->mirror && scope == SCOPE_LINK_LOCAL)
            continue;
        if ((rule->mirror && matches(rule, target)) || vouches_for(rule, &resolved, scope))
            return true;
    }
    return false;
}
