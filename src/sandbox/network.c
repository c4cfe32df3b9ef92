#include "sandbox/network.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "sandbox/mounts/tree.h"
#include "sandbox/namespaces.h"

bool has_own_network(const struct plan *plan)
{
    return !plan->host_network && !(plan->loosened.shared_namespaces & CLONE_NEWNET);
}

static struct sockaddr_in ipv4(uint32_t address, uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET,
        .sin_addr.s_addr = htonl(address),
        .sin_port = htons(port),
    };
}

/* This is no wall. Where it fails, those ports are refused as they are on the host. */
static void open_low_ports(void)
{
    static const char setting[] = "/proc/sys/net/ipv4/ip_unprivileged_port_start";
    if (write_setting(AT_FDCWD, setting, "0"))
        return;
    /* /proc/sys is read-only in a container, and so is the sandbox's own for root. */
    scoped_fd unguarded = tree_create("proc", NULL, MOUNT_WRITABLE | MOUNT_NOEXEC);
    write_setting(unguarded, setting + sizeof "/proc", "0");
}

bool make_network(const struct plan *plan, enum network_work work, struct error *error)
{
    if (work == NETWORK_DONE)
        return true;
    if (work == NETWORK_MAKE &&
        !make_namespace(CLONE_NEWNET, "create the network namespace", error))
        return false;

    scoped_fd fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) < 0)
        return fail_as(error, ERROR_LOOPBACK, "raise loopback");

    /* getaddrinfo with AI_ADDRCONFIG does not count 127.0.0.1 as having IPv4. */
    struct ifreq alias = {.ifr_name = "lo:1"};
    struct sockaddr_in second = ipv4(INADDR_LOOPBACK + 1, 0);
    memcpy(&alias.ifr_addr, &second, sizeof second);
    if (plan->second_loopback_address && ioctl(fd, SIOCSIFADDR, &alias) < 0)
        return fail_errno(error, "give loopback its second address");
    if (plan->spec)
        open_low_ports();
    return true;
}

bool open_listeners(const struct plan *plan, struct sandbox *handles, struct error *error)
{
    /* These only give evidence, so a run can do without them. */
    if (plan->spec) {
        handles->icmp = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, IPPROTO_ICMP);
        handles->tcp = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, IPPROTO_TCP);
    }
    if (plan->listen_ports.count > MAX_LISTENERS)
        return fail(error, "at most %d ports can be opened inside", MAX_LISTENERS);

    each (port, &plan->listen_ports) {
        struct sockaddr_in address = ipv4(INADDR_LOOPBACK, *port);
        int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        handles->listeners[handles->listener_count++] = fd;
        if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
            bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
            return fail_errno(error, "listen on port %u inside", *port);
    }
    return true;
}

bool enter_network(const struct sandbox *sandbox, struct error *error)
{
    return (setns(sandbox->user_namespace, CLONE_NEWUSER) == 0 &&
            setns(sandbox->net_namespace, CLONE_NEWNET) == 0) ||
           fail_errno(error, "enter the sandbox's network");
}
