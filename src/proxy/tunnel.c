/* `hutch proxy connect`, which runs inside the sandbox as ssh's ProxyCommand. */
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "proxy/connect.h"
#include "proxy/proxy.h"

int tunnel_main(struct arena *arena, const char *proxy_port, const char *host, const char *port)
{
    uint64_t number = 0;
    text_to_number(proxy_port, UINT16_MAX, &number);
    struct sockaddr_in address = {AF_INET, htons(number), {htonl(INADDR_LOOPBACK)}};
    const char *head = arena_printf(arena,
                                    strchr(host, ':') ? "CONNECT [%s]:%s HTTP/1.1\r\n\r\n"
                                                      : "CONNECT %s:%s HTTP/1.1\r\n\r\n",
                                    host, port);
    scoped_fd proxy = socket(AF_INET, SOCK_STREAM, 0);
    if (proxy < 0 || connect(proxy, (struct sockaddr *)&address, sizeof address) < 0 ||
        !write_all(proxy, head, strlen(head))) {
        say("cannot reach the proxy: %m");
        return 1;
    }

    /* With ProxyUseFdpass ssh takes the socket itself, so no process stays in between. */
    if (receive_status(proxy, NEVER) == 200)
        return !send_with_fds(STDOUT_FILENO, "", 1, &proxy, 1);
    const char *why = read_all(arena, proxy, 2 * sizeof(struct dial_reply), NULL) ?: "";
    write_all(STDERR_FILENO, why, strlen(why));
    return 1;
}
