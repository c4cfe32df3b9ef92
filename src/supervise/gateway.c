#include "supervise/gateway.h"

#include <errno.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "proxy/messages.h"
#include "proxy/proxy.h"
#include "report/diagnosis/diagnose.h"

enum { MAX_RECORDED_HOSTS = 1024, MAX_RECORDED_FAILURES = 8 };

/* A command that floods the proxy must not keep the supervisor from its deadline. */
enum { REPLIES_IN_A_TURN = 1024 };

/* What happened since the last report. */
struct record {
    struct arena arena;
    string_list reached, refused, failures;
    LIST(struct blocked) blocked;
    bool incomplete;
};

struct gateway {
    struct proxy proxy;
    const struct sandbox *sandbox; /* NULL until it is attached */
    struct record record;
};

struct gateway *gateway_open(const struct plan *plan, struct arena *arena, struct error *error)
{
    struct gateway *gateway = arena_alloc(arena, sizeof *gateway);
    if (proxy_start(&gateway->proxy, plan, error))
        return gateway;
    /* The proxy's namespaces are the first that a run makes, so a host that forbids them says so
     * here. */
    diagnose(error);
    gateway_close(gateway);
    return NULL;
}

bool gateway_attach(struct gateway *gateway, const struct sandbox *sandbox, struct error *error)
{
    gateway->sandbox = sandbox;
    return proxy_attach(&gateway->proxy, sandbox, error);
}

int gateway_event_fd(const struct gateway *gateway)
{
    return gateway->proxy.journal;
}

static void remember(struct record *record, string_list *list, size_t limit, const char *text)
{
    if (list_has(list, text))
        return;
    if (list->count < limit)
        *list_push(&record->arena, list) = arena_strdup(&record->arena, text);
    else
        record->incomplete = true;
}

static void record_refusal(struct record *record, const struct dial_reply *reply)
{
    each (known, &record->blocked)
        if (same(known->detail, reply->why))
            return;
    /* One more than a result takes, so that it says that there were more. */
    if (record->blocked.count <= MAX_BLOCKED)
        *list_push(&record->arena, &record->blocked) = (struct blocked){
            .detail = arena_strdup(&record->arena, reply->why),
            .allow_with = reply_allow_with(&record->arena, reply),
        };
}

static void record_reply(struct record *record, const struct dial_reply *reply)
{
    scoped_arena scratch = {0};
    const char *host = endpoint_text(&scratch, &reply->target, 0);
    switch (reply->kind) {
    case REPLY_REACHED:
        remember(record, &record->reached, MAX_RECORDED_HOSTS, host);
        break;
    case REPLY_REFUSED:
        if (*host)
            remember(record, &record->refused, MAX_RECORDED_HOSTS, host);
        record_refusal(record, reply);
        break;
    case REPLY_FAILED:
        remember(record, &record->failures, MAX_RECORDED_FAILURES, reply->why);
        break;
    }
}

/* The supervisor holds the listeners too, so clients would wait in their queues for ever. */
static void turn_clients_away(struct gateway *gateway)
{
    fd_close(&gateway->proxy.journal);
    for (size_t i = 0; gateway->sandbox && i < gateway->sandbox->listener_count; i++)
        shutdown(gateway->sandbox->listeners[i], SHUT_RDWR);
}

void gateway_serve(struct gateway *gateway)
{
    const int *journal = &gateway->proxy.journal;
    for (int turn = 0; turn < REPLIES_IN_A_TURN && *journal >= 0; turn++) {
        struct dial_reply reply;
        ssize_t got = TEMP_FAILURE_RETRY(read(*journal, &reply, sizeof reply));
        if (got == sizeof reply)
            record_reply(&gateway->record, &reply);
        else if (got < 0 && errno == EAGAIN)
            break;
        else
            turn_clients_away(gateway);
    }
}

static void copy_hosts(struct result *result, string_list *to, const string_list *from)
{
    each (host, from)
        *list_push(result->arena, to) = arena_strdup(result->arena, *host);
}

void gateway_report(struct gateway *gateway, struct result *result)
{
    gateway_serve(gateway);
    struct record *record = &gateway->record;
    copy_hosts(result, &result->hosts_reached, &record->reached);
    copy_hosts(result, &result->hosts_refused, &record->refused);
    each (blocked, &record->blocked)
        result_block(result, WALL_NETWORK, blocked->detail, blocked->allow_with);
    each (failure, &record->failures)
        result_note(result, "Network: %s.", *failure);
    if (record->incomplete)
        result_note(result, "The command tried more hosts than are recorded.");
    if (gateway->proxy.journal < 0)
        result_note(result, "The proxy has ended, so nothing crosses the network's wall any more.");

    arena_free(&record->arena);
    *record = (struct record){0};
}

void gateway_close(struct gateway *gateway)
{
    if (!gateway)
        return;
    proxy_stop(&gateway->proxy);
    arena_free(&gateway->record.arena);
}
