#include "supervise/gateway.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"

enum { MAX_RECORDED_HOSTS = 1024, MAX_RECORDED_FAILURES = 8, WIND_DOWN_SECONDS = 5 };

/* A command that floods the proxy must not keep the supervisor from its deadline. */
enum { REPLIES_IN_A_TURN = 1024 };

static void remember(struct result *record, string_list *list, size_t limit, const char *text)
{
    if (list_has(list, text))
        return;
    if (list->count < limit)
        *list_push(record->arena, list) = arena_strdup(record->arena, text);
    else
        result_note(record, "The command tried more hosts than are recorded.");
}

static void record_reply(struct gateway *gateway, const struct dial_reply *reply)
{
    scoped_arena scratch = {0};
    struct result *record = &gateway->record;
    const char *host = endpoint_text(&scratch, &reply->target, 0);
    record->arena = &gateway->arena;
    switch (reply->kind) {
    case REPLY_REACHED:
        remember(record, &record->hosts_reached, MAX_RECORDED_HOSTS, host);
        break;
    case REPLY_REFUSED:
        if (*host)
            remember(record, &record->hosts_refused, MAX_RECORDED_HOSTS, host);
        result_block(record, WALL_NETWORK, reply->why, reply_allow_with(&scratch, reply));
        break;
    case REPLY_FAILED:
        remember(record, &gateway->failures, MAX_RECORDED_FAILURES, reply->why);
        break;
    case REPLY_WIND_DOWN:
        break;
    }
}

void gateway_serve(struct gateway *gateway)
{
    int *channel = &gateway->proxy.channel;
    for (int turn = 0; turn < REPLIES_IN_A_TURN && *channel >= 0; turn++) {
        struct dial_reply reply;
        ssize_t got = read(*channel, &reply, sizeof reply);
        if (got == sizeof reply)
            record_reply(gateway, &reply);
        else if (got < 0 && errno == EAGAIN)
            break;
        else
            fd_close(channel);
    }
}

int gateway_wind_down(struct gateway *gateway, int64_t deadline)
{
    const struct proxy *proxy = &gateway->proxy;
    if (proxy->state != PROXY_SERVING)
        return -1;
    gateway_serve(gateway);
    int64_t now = clock_now();
    if (!gateway->give_up && proxy->channel >= 0 && now < deadline &&
        shutdown(proxy->channel, SHUT_WR) == 0)
        gateway->give_up = MIN(deadline, now + WIND_DOWN_SECONDS * SECOND);
    return now < MIN(deadline, gateway->give_up) ? proxy->channel : -1;
}

void gateway_report(struct gateway *gateway, struct result *result)
{
    if (gateway->proxy.state == PROXY_SERVING)
        gateway_serve(gateway);
    const struct result *record = &gateway->record;
    each (host, &record->hosts_reached)
        *list_push(result->arena, &result->hosts_reached) = arena_strdup(result->arena, *host);
    each (host, &record->hosts_refused)
        *list_push(result->arena, &result->hosts_refused) = arena_strdup(result->arena, *host);
    each (blocked, &record->blocked)
        result_block(result, WALL_NETWORK, blocked->detail, blocked->allow_with);
    each (failure, &gateway->failures)
        result_note(result, "Network: %s.", *failure);
    result_add_notes(result, &record->notes);
    if (gateway->give_up && gateway->proxy.channel >= 0)
        result_note(result, "Network: when the sandbox ended, a server had not taken all that was "
                            "sent to it. That connection was reset.");
    if (!gateway->give_up && gateway->proxy.state == PROXY_SERVING && gateway->proxy.channel < 0)
        result_note(result, "The proxy has ended, so nothing crosses the network's wall any more.");

    arena_free(&gateway->arena);
    *gateway = (struct gateway){gateway->proxy};
}

void gateway_close(struct gateway *gateway)
{
    if (!gateway)
        return;
    proxy_stop(&gateway->proxy);
    arena_free(&gateway->arena);
}
