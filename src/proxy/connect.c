#include "proxy/connect.h"

#include <errno.h>
#include <netdb.h>
#include <nss.h>
#include <poll.h>
#include <sys/auxv.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/minmax.h"
#include "proxy/flow.h"
#include "proxy/http.h"

/* RFC 8305: if an address is silent for this long, the next one is tried alongside it. */
#define HEAD_START (250 * MILLISECOND)

static struct in6_addr address_of(const struct addrinfo *entry)
{
    if (entry->ai_family == AF_INET)
        return address_from_ipv4(((const struct sockaddr_in *)entry->ai_addr)->sin_addr);
    return ((const struct sockaddr_in6 *)entry->ai_addr)->sin6_addr;
}

/* Where IPv6 is routed but broken, a dozen of its addresses would otherwise be tried first. */
static void try_other_family_second(struct addresses *addresses)
{
    struct in6_addr *items = addresses->items;
    for (size_t i = 1; i < addresses->count; i++) {
        if (IN6_IS_ADDR_V4MAPPED(&items[i]) != IN6_IS_ADDR_V4MAPPED(&items[0])) {
            struct in6_addr second = items[1];
            items[1] = items[i];
            items[i] = second;
            return;
        }
    }
}

bool resolve_host(const char *host, struct addresses *addresses, struct error *error)
{
    addresses->count = 0;
    if (host_is_localhost(host)) {
        struct in_addr ipv4 = {htonl(INADDR_LOOPBACK)};
        *addresses = (struct addresses){{address_from_ipv4(ipv4), in6addr_loopback}, 2};
        return true;
    }
    if (host_address(host, &addresses->items[0])) {
        addresses->count = 1;
        return true;
    }

    /* A static program has no loader, and the host's modules may be those of another glibc. */
    if (!getauxval(AT_BASE))
        __nss_configure_lookup("hosts", "files dns");

    struct addrinfo *found;
    int failure = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return fail(error, "cannot look up %s: %s", host,
                    failure == EAI_SYSTEM ? strerror(errno) : gai_strerror(failure));
    for (struct addrinfo *entry = found; entry; entry = entry->ai_next)
        if (addresses->count < MAX_ADDRESSES)
            addresses->items[addresses->count++] = address_of(entry);
    freeaddrinfo(found);
    try_other_family_second(addresses);
    return true;
}

static int start_connecting(const struct in6_addr *address, uint16_t port)
{
    struct sockaddr_in6 ipv6 = {AF_INET6, htons(port), .sin6_addr = *address};
    struct sockaddr_in ipv4 = {AF_INET, htons(port), {address->s6_addr32[3]}};
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(address);

    scoped_fd fd =
        socket(is_ipv4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || !prepare_socket(fd))
        return -1;
    int started = is_ipv4 ? connect(fd, (struct sockaddr *)&ipv4, sizeof ipv4)
                          : connect(fd, (struct sockaddr *)&ipv6, sizeof ipv6);
    return started == 0 || errno == EINPROGRESS ? fd_take(&fd) : -1;
}

int connect_any(const struct addresses *addresses, uint16_t port, int64_t deadline)
{
    struct pollfd attempts[MAX_ADDRESSES];
    size_t started = 0, running = 0;
    int winner = -1, failure = 0;
    bool refused = false;
    while (winner < 0 && (running || started < addresses->count) && clock_now() < deadline) {
        if (started < addresses->count) {
            int fd = start_connecting(&addresses->items[started], port);
            attempts[started++] = (struct pollfd){.fd = fd, .events = POLLOUT};
            if (fd < 0) {
                refused |= (failure = errno) == ECONNREFUSED;
                continue;
            }
            running++;
        }
        bool more = started < addresses->count;
        poll(attempts, started,
             clock_poll_timeout(more ? MIN(deadline, clock_now() + HEAD_START) : deadline));
        for (size_t i = 0; i < started && winner < 0; i++) {
            if (attempts[i].fd < 0 || !attempts[i].revents)
                continue;
            failure = EIO;
            getsockopt(attempts[i].fd, SOL_SOCKET, SO_ERROR, &failure,
                       &(socklen_t){sizeof failure});
            if (!failure)
                winner = fd_take(&attempts[i].fd);
            refused |= failure == ECONNREFUSED;
            fd_close(&attempts[i].fd);
            running--;
        }
    }
    while (started)
        fd_close(&attempts[--started].fd);
    /* That there is no route for IPv6 says less than that IPv4 was refused. */
    errno = running || !failure ? ETIMEDOUT : refused ? ECONNREFUSED : failure;
    return winner;
}

int receive_status(int server, int64_t deadline)
{
    char bytes[MAX_HEAD];
    for (size_t size = 0; size < sizeof bytes;) {
        struct pollfd input = {.fd = server, .events = POLLIN};
        if (poll(&input, 1, clock_poll_timeout(deadline)) != 1)
            break;
        ssize_t seen = recv(server, bytes + size, sizeof bytes - size, MSG_PEEK);
        if (seen <= 0)
            break;
        struct span head = {bytes, http_head_size((struct span){bytes, size + (size_t)seen})};
        size_t wanted = head.size ? head.size - size : (size_t)seen;
        if (recv(server, bytes + size, wanted, 0) != (ssize_t)wanted)
            break;
        if (head.size)
            return http_status(head);
        size += wanted;
    }
    return 0;
}
