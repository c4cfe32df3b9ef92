/* URLs, host names and addresses. A host has exactly one spelling, so comparing is safe. */
#pragma once

#include <netinet/in.h>

#include "plan/network.h"
#include "proxy/span.h"

/* The parts of a URL. Nothing is copied, so credentials stay where they were. */
struct url {
    struct span scheme;      /* empty if there is no "://" */
    struct span credentials; /* before the '@'; `bytes` is NULL if there is none */
    struct span authority;   /* the host and port */
    struct span path;        /* all the rest, with the query */
};

struct url url_split(struct span text);

/* HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. The error does not repeat the text. */
bool endpoint_parse(struct endpoint *endpoint, struct span text, struct error *error);

/* What endpoint_parse reads back. The port is left out if it is 0 or `usual_port`. */
const char *endpoint_text(struct arena *arena, const struct endpoint *endpoint,
                          uint16_t usual_port);

/* Whether `host` ends in a dot and `domain`. */
bool host_is_below(const char *host, const char *domain);

/* "localhost" or a name below it, which RFC 6761 keeps for loopback. */
bool host_is_localhost(const char *host);

/* Such a name, or an address of the loopback interface. */
bool host_is_loopback(const char *host);

/* IPv4 addresses are held in their mapped form, ::ffff:A.B.C.D, so that there is one type. */

/* False if `host` is a name. */
bool host_address(const char *host, struct in6_addr *address);
struct in6_addr address_from_ipv4(struct in_addr ipv4);
struct endpoint address_endpoint(const struct in6_addr *address, uint16_t port);

/* Whether the address lies in a network such as "10.0.0.0/8". False if that is no network. */
bool address_within(const struct in6_addr *address, const char *network);

enum scope { SCOPE_PUBLIC, SCOPE_PRIVATE, SCOPE_LOOPBACK, SCOPE_LINK_LOCAL };

enum scope address_scope(const struct in6_addr *address);
const char *scope_name(enum scope scope);
