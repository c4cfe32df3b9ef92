/* From a host to a connected socket. These wait, so the relay calls none of them. */
#pragma once

#include "proxy/host.h"

enum { MAX_ADDRESSES = 32 };

struct addresses {
    struct in6_addr items[MAX_ADDRESSES];
    size_t count;
};

/* The one place where hutch asks the resolver. "localhost" and addresses need no lookup. */
bool resolve_host(const char *host, struct addresses *addresses, struct error *error);

/* A socket that does not block, connected to the first address that answers; or -1 and errno. */
int connect_any(const struct addresses *addresses, uint16_t port, int64_t deadline);

/* A proxy's answer to CONNECT, or 0. It reads not a byte past the head: those are the tunnel's. */
int receive_status(int server, int64_t deadline);
