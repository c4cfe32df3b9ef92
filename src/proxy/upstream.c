#include "proxy/upstream.h"

#include "proxy/encoding.h"

/* The first of the names that has a value, or NULL. */
static const char *first_set(char *const *env, const char *const *names)
{
    for (; *names; names++) {
        const char *value = env_get(env, *names);
        if (value && *value)
            return *names;
    }
    return NULL;
}

/* No error shows the value, which may hold a password. */
static bool configure(struct upstream *upstream, char *const *env, const char *lower,
                      const char *upper, struct error *error)
{
    upstream->variable =
        first_set(env, (const char *[]){lower, upper, "all_proxy", "ALL_PROXY", NULL});
    const char *value = upstream->variable ? env_get(env, upstream->variable) : NULL;
    if (!value)
        return true;

    struct url url = url_split(span_of(value));
    if (url.scheme.size && !span_is(url.scheme, "http"))
        return fail(error,
                    "%s must name an http:// proxy, the only kind that --allow-host can go "
                    "through; set %s to one, or unset %s to connect directly",
                    upstream->variable, upper, upstream->variable);
    if (memchr(url.path.bytes, '@', url.path.size))
        return fail(error, "%s: write '/', '?' and '#' in a password as %%2F, %%3F and %%23",
                    upstream->variable);
    if (!endpoint_parse(&upstream->endpoint, url.authority, error))
        return fail_within(error, "%s", upstream->variable);
    if (!upstream->endpoint.port)
        upstream->endpoint.port = HTTP_PORT;
    return true;
}

bool upstream_read(struct network_plan *network, char *const *env, struct arena *arena,
                   struct error *error)
{
    const char *name = first_set(env, (const char *[]){"no_proxy", "NO_PROXY", NULL});
    if (name)
        network->no_proxy = text_split(arena, env_get(env, name), ", \t");
    return configure(&network->for_tunnels, env, "https_proxy", "HTTPS_PROXY", error) &&
           configure(&network->for_plain, env, "http_proxy", "HTTP_PROXY", error);
}

/* No standard defines the list. This takes the forms that curl and Go take. */
static bool exempts(const char *entry, const struct endpoint *target)
{
    struct in6_addr address;
    if (same(entry, "*") ||
        (host_address(target->host, &address) && address_within(&address, entry)))
        return true;

    struct span text = span_of(entry);
    (void)(span_skip(&text, "*.") || span_skip(&text, "."));
    struct endpoint listed;
    struct error ignored;
    return endpoint_parse(&listed, text, &ignored) &&
           (!listed.port || listed.port == target->port) &&
           (same(target->host, listed.host) || host_is_below(target->host, listed.host));
}

bool upstream_bypassed(const string_list *no_proxy, const struct endpoint *target)
{
    each (entry, no_proxy)
        if (exempts(*entry, target))
            return true;
    /* Whoever lists localhost means this machine, and not the proxy's. */
    return host_is_loopback(target->host);
}

const char *upstream_authorization(struct arena *arena, const char *url)
{
    struct span credentials = url_split(span_of(url)).credentials;
    if (!credentials.size)
        return "";

    char *bytes = arena_alloc(arena, credentials.size + 1);
    struct span plain = decode_percent(credentials, bytes);
    if (!memchr(credentials.bytes, ':', credentials.size))
        bytes[plain.size++] = ':';
    return arena_printf(arena, "Proxy-Authorization: Basic %s\r\n", encode_base64(arena, plain));
}
