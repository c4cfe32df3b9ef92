#include "supervise/gateway.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/minmax.h"
#include "base/text.h"
#include "supervise/keeper.h"

enum { MAX_RECORDED_FAILURES = 8, WIND_DOWN_SECONDS = 5 };
enum { MAX_RETIRING = 32 };

/* A command that floods the proxy must not keep the supervisor from its deadline. */
enum { REPLIES_IN_A_TURN = 1024 };

static void record_reply(struct gateway *gateway, const struct dial_reply *reply)
{
    scoped_arena scratch = {0};
    struct result *record = &gateway->record;
    const char *host = endpoint_text(&scratch, &reply->target, 0);
    record->arena = &gateway->arena;
    switch (reply->kind) {
    case REPLY_REACHED:
        result_remember(record, &record->hosts_reached, MAX_RECORDED_HOSTS, host);
        if (*reply->why)
            result_remember(record, &gateway->failures, MAX_RECORDED_FAILURES, reply->why);
        break;
    case REPLY_REFUSED:
        if (*host)
            result_remember(record, &record->hosts_refused, MAX_RECORDED_HOSTS, host);
        result_block(record, WALL_NETWORK, reply->why, reply_allow_with(&scratch, reply));
        break;
    case REPLY_FAILED:
        result_remember(record, &gateway->failures, MAX_RECORDED_FAILURES, reply->why);
        break;
    case REPLY_QUESTION:
    case REPLY_WIND_DOWN:
    case REPLY_RETIRE:
        break;
    }
}

/* True if it has said that it is retired. */
static bool hear_from(struct gateway *gateway, struct proxy *proxy)
{
    bool is_retired = false;
    for (int turn = 0; turn < REPLIES_IN_A_TURN && proxy->channel >= 0; turn++) {
        struct dial_reply reply;
        scoped_fd dialer = -1;
        ssize_t got =
            receive_with_fds(proxy->channel, &reply, sizeof reply, &dialer, &(size_t){1}, 0);
        if (got < 0 && (errno == EAGAIN || errno == EMFILE))
            break;
        if (got == sizeof reply && reply.kind == REPLY_QUESTION)
            questions_add(gateway->questions, &reply, fd_take(&dialer));
        else if (got == sizeof reply)
            record_reply(gateway, &reply);
        else
            proxy_stop(proxy);
        is_retired |= got == sizeof reply && reply.kind == REPLY_RETIRE;
    }
    return is_retired;
}

void gateway_serve(struct gateway *gateway)
{
    hear_from(gateway, &gateway->proxy);
}

bool gateway_widen(struct box *box, const struct plan *plan, struct error *error)
{
    const struct gateway *gateway = box->gateway;
    size_t count = 0;
    for (struct other_proxy *old = gateway ? gateway->retiring : NULL; old; old = old->next)
        count++;
    if (count == MAX_RETIRING)
        return fail(
            error, "connections are still open from before each of the last %d changes; close some",
            MAX_RETIRING);
    struct other_proxy *next = arena_alloc(box->arena, sizeof *next);
    if (!proxy_start_wider(&next->proxy, plan, gateway ? &gateway->proxy : NULL, &box->sandbox,
                           error)) {
        proxy_stop(&next->proxy);
        return false;
    }
    box->widening = next;
    return true;
}

/* The record of the new proxy becomes that of the old, and the widening lasts until it retires. */
static void take_over(struct box *box)
{
    struct other_proxy *other = box->widening;
    struct proxy new = other->proxy;
    if (box->gateway) {
        *other = (struct other_proxy){box->gateway->retiring, box->gateway->proxy};
        box->gateway->retiring = other;
        proxy_retire(&other->proxy);
    } else {
        box->gateway = arena_alloc(box->arena, sizeof *box->gateway);
        box->widening = NULL;
    }
    box->gateway->proxy = new;
    box->gateway_event.revents = 0;
    box->widened = new.plan;
    box->plan.network = new.plan->network;
    if (box->gateway->questions)
        questions_widen(box->gateway->questions, box->plan.network);
}

static bool is_starting(const struct other_proxy *other)
{
    return other && other->proxy.state != PROXY_SERVING;
}

void gateway_watch_others(struct box *box, struct loop *loop)
{
    if (is_starting(box->widening))
        loop_watch(loop, &box->widening->event, proxy_event_fd(&box->widening->proxy), POLLIN);
    for (struct other_proxy *old = box->gateway ? box->gateway->retiring : NULL; old;
         old = old->next)
        loop_watch(loop, &old->event, old->proxy.channel, POLLIN);
}

static void tend_retiring(struct box *box)
{
    for (struct other_proxy **link = &box->gateway->retiring, *old; (old = *link);) {
        bool is_retired = loop_take(&old->event) && hear_from(box->gateway, &old->proxy);
        if (old == box->widening && (is_retired || old->proxy.channel < 0))
            box->widening = NULL;
        if (old->proxy.channel < 0)
            *link = old->next;
        else
            link = &old->next;
    }
}

void gateway_serve_others(struct box *box)
{
    struct other_proxy *next = box->widening;
    if (is_starting(next) && loop_take(&next->event)) {
        if (!proxy_advance(&next->proxy, &box->sandbox, &box->widening_error)) {
            fail_within(&box->widening_error, "cannot start the proxy");
            proxy_stop(&next->proxy);
            box->widening = NULL;
        } else if (!is_starting(next)) {
            take_over(box);
        }
    }
    if (box->gateway)
        tend_retiring(box);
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
    if (now >= MIN(deadline, gateway->give_up))
        return -1;
    return proxy->channel >= 0 ? proxy->channel : keeper_wind_down(gateway->keeper);
}

void gateway_report(struct gateway *gateway, struct result *result)
{
    if (gateway->proxy.state == PROXY_SERVING)
        gateway_serve(gateway);
    const struct result *record = &gateway->record;
    each (forward, &gateway->proxy.plan->network->publish)
        if (result->ports.count < gateway->proxy.plan->network->publish.count)
            *list_push(result->arena, &result->ports) =
                (struct port_pair){forward->port, forward->target.port};
    each (host, &record->hosts_reached)
        *list_push(result->arena, &result->hosts_reached) = arena_strdup(result->arena, *host);
    each (host, &record->hosts_refused)
        *list_push(result->arena, &result->hosts_refused) = arena_strdup(result->arena, *host);
    each (blocked, &record->blocked)
        result_block(result, WALL_NETWORK, blocked->detail, blocked->allow_with);
    each (failure, &gateway->failures)
        result_note(result, "Network: %s.", *failure);
    result_add_notes(result, &record->notes);
    keeper_report(gateway->keeper, result);
    if (gateway->give_up && (gateway->proxy.channel >= 0 || keeper_wind_down(gateway->keeper) >= 0))
        result_note(result, "Network: when the sandbox ended, a server had not taken all that was "
                            "sent to it. That connection was reset.");
    if (!gateway->give_up && gateway->proxy.state == PROXY_SERVING && gateway->proxy.channel < 0)
        result_note(result, "The proxy has ended, so nothing crosses the network's wall any more.");

    arena_free(&gateway->arena);
    *gateway =
        (struct gateway){gateway->proxy, gateway->retiring, gateway->keeper, gateway->questions};
}

void gateway_close(struct box *box)
{
    struct gateway *gateway = box->gateway;
    if (box->widening)
        proxy_stop(&box->widening->proxy);
    box->widening = NULL;
    if (!gateway)
        return;
    for (struct other_proxy *old = gateway->retiring; old; old = old->next)
        proxy_stop(&old->proxy);
    proxy_stop(&gateway->proxy);
    arena_free(&gateway->arena);
}
