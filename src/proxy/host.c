#include "proxy/host.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/text.h"

enum { MAX_LABEL = 63, IPV4_OFFSET = 12 };

static bool parse_port(struct span text, uint16_t *port, struct error *error)
{
    char digits[sizeof "65535"];
    uint64_t number;
    if (!span_only(text, DIGITS) || !span_copy(text, digits, sizeof digits) || digits[0] == '0' ||
        !text_to_number(digits, UINT16_MAX, &number))
        return fail(error, "the port must be a number from 1 to 65535");
    *port = (uint16_t)number;
    return true;
}

static bool parse_ipv6(struct span text, struct endpoint *endpoint, struct error *error)
{
    struct in6_addr address;
    if (!span_only(text, DIGITS "abcdefABCDEF:.") ||
        !span_copy(text, endpoint->host, sizeof endpoint->host) ||
        inet_pton(AF_INET6, endpoint->host, &address) != 1)
        return fail(error, "what stands in brackets must be an IPv6 address");
    if (IN6_IS_ADDR_V4MAPPED(&address))
        return fail(error, "write an IPv4 address as four decimal numbers");
    *endpoint = address_endpoint(&address, 0);
    return true;
}

/* The resolver takes 2130706433, 0x7f.1 and 0177.0.0.1 for addresses, and not for names. */
static bool is_number(struct span label)
{
    bool hexadecimal = span_skip(&label, "0x");
    return span_only(label, hexadecimal ? DIGITS "abcdef" : DIGITS);
}

static bool parse_name(struct span text, struct endpoint *endpoint, struct error *error)
{
    if (!span_only(text, LETTERS DIGITS "-_."))
        return fail(error, "a host name has only ASCII letters, digits, '-', '_' and '.'");
    bool rooted = text.size && text.bytes[text.size - 1] == '.';
    text.size -= rooted;
    if (!span_copy(text, endpoint->host, sizeof endpoint->host))
        return fail(error, "a host name has at most %d characters", MAX_HOST);
    for (char *letter = endpoint->host; *letter; letter++)
        *letter = (char)tolower(*letter);

    struct span rest = span_of(endpoint->host), label;
    if (span_skip(&rest, "-"))
        return fail(error, "a host name does not start with '-'");
    do {
        label = span_take_until(&rest, ".");
        if (label.size == 0 || label.size > MAX_LABEL)
            return fail(error, "each part of a host name has 1 to %d characters", MAX_LABEL);
    } while (span_skip(&rest, "."));

    struct in_addr address;
    if (is_number(label) && (rooted || inet_pton(AF_INET, endpoint->host, &address) != 1))
        return fail(error, "write an IPv4 address as four decimal numbers");
    return true;
}

bool endpoint_parse(struct endpoint *endpoint, struct span text, struct error *error)
{
    *endpoint = (struct endpoint){0};
    if (span_skip(&text, "[")) {
        if (!parse_ipv6(span_take_until(&text, "]"), endpoint, error))
            return false;
        if (!span_skip(&text, "]") || (text.size && text.bytes[0] != ':'))
            return fail(error, "write an IPv6 address as [ADDRESS] or [ADDRESS]:PORT");
    } else if (memchr(text.bytes, ':', text.size) != memrchr(text.bytes, ':', text.size)) {
        return fail(error, "write an IPv6 address as [ADDRESS] or [ADDRESS]:PORT");
    } else if (!parse_name(span_take_until(&text, ":"), endpoint, error)) {
        return false;
    }
    return !span_skip(&text, ":") || parse_port(text, &endpoint->port, error);
}

const char *endpoint_text(struct arena *arena, const struct endpoint *endpoint, uint16_t usual_port)
{
    const char *host = arena_printf(arena, strchr(endpoint->host, ':') ? "[%s]" : "%s", //
                                    endpoint->host);
    if (endpoint->port == 0 || endpoint->port == usual_port)
        return host;
    return arena_printf(arena, "%s:%u", host, endpoint->port);
}

bool host_is_below(const char *host, const char *domain)
{
    size_t size = strlen(host), tail = strlen(domain);
    return size > tail && host[size - tail - 1] == '.' && same(host + size - tail, domain);
}

bool host_is_localhost(const char *host)
{
    return same(host, "localhost") || host_is_below(host, "localhost");
}

bool host_is_loopback(const char *host)
{
    struct in6_addr address;
    return host_address(host, &address) ? address_scope(&address) == SCOPE_LOOPBACK
                                        : host_is_localhost(host);
}

struct in6_addr address_from_ipv4(struct in_addr ipv4)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(address.s6_addr + IPV4_OFFSET, &ipv4, sizeof ipv4);
    return address;
}

bool host_address(const char *host, struct in6_addr *address)
{
    struct in_addr ipv4;
    if (inet_pton(AF_INET, host, &ipv4) != 1)
        return inet_pton(AF_INET6, host, address) == 1;
    *address = address_from_ipv4(ipv4);
    return true;
}

struct endpoint address_endpoint(const struct in6_addr *address, uint16_t port)
{
    struct endpoint endpoint = {.port = port};
    if (IN6_IS_ADDR_V4MAPPED(address))
        inet_ntop(AF_INET, address->s6_addr + IPV4_OFFSET, endpoint.host, sizeof endpoint.host);
    else
        inet_ntop(AF_INET6, address, endpoint.host, sizeof endpoint.host);
    return endpoint;
}

bool address_within(const struct in6_addr *address, const char *network)
{
    struct span rest = span_of(network);
    char text[INET6_ADDRSTRLEN];
    struct in6_addr first;
    if (!span_copy(span_take_until(&rest, "/"), text, sizeof text) || !host_address(text, &first))
        return false;

    uint64_t width = strchr(text, ':') ? 128 : 32, bits = width;
    if (span_skip(&rest, "/") && !text_to_number(rest.bytes, width, &bits))
        return false;
    for (size_t bit = 0; bit < 128 - width + bits; bit++)
        if ((address->s6_addr[bit / 8] ^ first.s6_addr[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

/* The first that matches counts. What none matches is taken for private. */
static const struct {
    const char *network;
    enum scope scope;
} scopes[] = {
    {"127.0.0.0/8", SCOPE_LOOPBACK},
    {"0.0.0.0/8", SCOPE_LOOPBACK}, /* Linux connects 0.0.0.0 and :: to the machine itself */
    {"::/127", SCOPE_LOOPBACK},
    {"169.254.0.0/16", SCOPE_LINK_LOCAL},
    {"fe80::/10", SCOPE_LINK_LOCAL},
    {"10.0.0.0/8", SCOPE_PRIVATE},
    {"100.64.0.0/10", SCOPE_PRIVATE},
    {"172.16.0.0/12", SCOPE_PRIVATE},
    {"192.0.0.0/24", SCOPE_PRIVATE},
    {"192.168.0.0/16", SCOPE_PRIVATE},
    {"198.18.0.0/15", SCOPE_PRIVATE},
    {"224.0.0.0/3", SCOPE_PRIVATE},
    {"0.0.0.0/0", SCOPE_PUBLIC},
    {"2000::/3", SCOPE_PUBLIC},
};

static enum scope embedded_scope(const uint8_t *bytes)
{
    struct in_addr ipv4;
    memcpy(&ipv4, bytes, sizeof ipv4);
    struct in6_addr address = address_from_ipv4(ipv4);
    enum scope scope = address_scope(&address);
    /* The translator's loopback is not this machine's. */
    return scope == SCOPE_LOOPBACK ? SCOPE_PRIVATE : scope;
}

enum scope address_scope(const struct in6_addr *address)
{
    /* NAT64 and 6to4 lead to the IPv4 address that they hold. */
    if (address_within(address, "64:ff9b::/96"))
        return embedded_scope(address->s6_addr + IPV4_OFFSET);
    if (address_within(address, "2002::/16"))
        return embedded_scope(address->s6_addr + 2);

    for (size_t i = 0; i < COUNT(scopes); i++)
        if (address_within(address, scopes[i].network))
            return scopes[i].scope;
    return SCOPE_PRIVATE;
}

const char *scope_name(enum scope scope)
{
    static const char *const names[] = {
        [SCOPE_PUBLIC] = "public",
        [SCOPE_PRIVATE] = "private",
        [SCOPE_LOOPBACK] = "loopback",
        [SCOPE_LINK_LOCAL] = "link-local",
    };
    return names[scope];
}

struct url url_split(struct span text)
{
    struct url url = {.path = text};
    url.scheme = span_take_until(&url.path, ":/?#@");
    if (!span_skip(&url.path, "://")) {
        url.scheme.size = 0;
        url.path = text;
    }

    url.authority = span_take_until(&url.path, "/?#");
    const char *at = memrchr(url.authority.bytes, '@', url.authority.size);
    if (at) {
        url.credentials = span_take(&url.authority, (size_t)(at - url.authority.bytes));
        span_skip(&url.authority, "@");
    }
    return url;
}
