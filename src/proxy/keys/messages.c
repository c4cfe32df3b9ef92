#include "proxy/keys/messages.h"

#include <sys/socket.h>

#include "base/fd.h"

bool keeper_interpose(int intake, const struct endpoint *target, int *server)
{
    int ends[2];
    scoped_fd real = fd_take(server);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    scoped_fd relays = ends[0], keepers = ends[1];
    if (!send_with_fds(intake, target, sizeof *target, (int[]){keepers, real}, 2))
        return false;
    *server = fd_take(&relays);
    return true;
}
