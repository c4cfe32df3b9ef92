#include "store/draft/holder.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"

/* The supervisor may be stopped, or lending the draft to another command. */
enum { PATIENCE_S = 60 };

/* By descriptor, since the folder's path may be too long for an address. */
static struct sockaddr_un address_in(int dir)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/holder", dir);
    return address;
}

int holder_listen(int dir)
{
    struct sockaddr_un address = address_in(dir);
    scoped_fd listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    unlinkat(dir, "holder", 0);
    return bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
                   listen(listener, SOMAXCONN) == 0
               ? fd_take(&listener)
               : -1;
}

int holder_ask(int dir, enum loan loan)
{
    struct sockaddr_un address = address_in(dir);
    const struct timeval patience = {PATIENCE_S};
    char byte = (char)loan;
    scoped_fd holder = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (setsockopt(holder, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0 ||
        connect(holder, (struct sockaddr *)&address, sizeof address) < 0 ||
        send(holder, &byte, 1, MSG_NOSIGNAL) != 1)
        return -1;
    errno = ECONNRESET;
    return TEMP_FAILURE_RETRY(recv(holder, &byte, 1, 0)) == 1 ? fd_take(&holder) : -1;
}
