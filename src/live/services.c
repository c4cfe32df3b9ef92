/* What a live sandbox's network is asked for: a connection to one of its servers, or more rules. */
#include <errno.h>

#include "base/fd.h"
#include "base/text.h"
#include "live/live.h"
#include "planner/planner.h"
#include "proxy/broker.h"
#include "sandbox/network.h"
#include "spec/options.h"
#include "supervise/gateway.h"
#include "supervise/ports.h"

/* Another sandbox's flood of connections must leave room for the other clients. */
enum { MAX_DIALS = MAX_CLIENTS / 4 };

static void say_busy(struct client *client, struct arena *arena)
{
    struct message busy = message_new(arena, "busy");
    client_send_last(client, &busy);
}

struct errand {
    const struct sandbox *sandbox;
    const char *name;
    struct client client;
    uint16_t port;
};

/* A helper's work, since a connect may wait. It answers the client itself. */
static bool connect_inside(void *data, struct error *error)
{
    struct errand *errand = data;
    scoped_arena arena = {0};
    struct dial_reply dial = {.target = {"localhost", errand->port}};
    struct message reply = message_new(&arena, "connected");
    bool is_inside = enter_network(errand->sandbox, error);
    scoped_fd server = is_inside ? dial_forward(&dial, clock_now() + 10 * SECOND) : -1;
    if (server >= 0) {
        message_add_fd(&reply, server);
        client_send(&errand->client, &reply);
    } else if (is_inside && errno == ECONNREFUSED) {
        client_refuse(&errand->client, "nothing listens on port %u in %s; see hutch logs %s",
                      errand->port, errand->name, errand->name);
    } else {
        client_refuse(&errand->client, "%s", is_inside ? strerror(errno) : error->text);
    }
    return true;
}

/* Such a port would lend the sandbox's own rules to another, or forward in a circle. */
static bool leads_out(const struct network_plan *network, uint16_t port)
{
    if (!network)
        return false;
    each (forward, &network->reach)
        if (forward->port == port)
            return true;
    return port == network->proxy_port;
}

/* The client closes when it has the answer, and that is when its helper is reaped. */
static void await_close(struct live *live, struct client *client)
{
    (void)live, (void)client;
}

void serve_dial(struct live *live, struct client *client, struct message *request)
{
    const struct box *box = &live->supervisor.box;
    const struct sandbox *sandbox = &box->sandbox;
    const char *name = live->address.name;
    struct errand errand = {sandbox, name, *client, (uint16_t)message_number(request, "port")};
    int fds[] = {client->socket, sandbox->user_namespace, sandbox->net_namespace};
    struct helper_task task = {"a connection", connect_inside, &errand, .fds = fds, COUNT(fds)};
    struct error error;
    size_t dials = 0;
    for (const struct client *other = live->clients; other; other = other->next)
        dials += other->helper.pid != 0;

    client->tend = await_close;
    if (live->plan->host_network)
        client_refuse(client, "%s has the host's network, so use --reach %u", name, errand.port);
    else if (box->state != BOX_STANDING)
        client_refuse(client, "nothing runs in %s; see hutch ps", name);
    else if (dials == MAX_DIALS || box->widening)
        say_busy(client, request->arena);
    else if (leads_out(box->plan.network, errand.port))
        client_refuse(client, "that port is no server of %s's, but leads out of it", name);
    else if (!helper_start(&client->helper, &task, &error))
        client_refuse(client, "%s", error.text);
}

static bool add_options(struct invocation *invocation, const struct message *request,
                        struct arena *arena, struct error *error)
{
    static const char *const names[] = {"allow-host", "publish", "reach"};
    for (size_t i = 0; i < COUNT(names); i++) {
        string_list values = message_list(request, names[i]);
        struct origin origin = {ORIGIN_FLAG, arena_printf(arena, "--%s", names[i])};
        each (value, &values)
            if (!option_set(invocation, arena, names[i], *value, origin, error))
                return fail_within(error, "%s", origin.label);
    }
    return true;
}

/* Each job's plan is made from the spec, and so is the sandbox if it is built anew. */
static void keep_rules(struct spec *spec, const struct spec *wider)
{
    spec->hosts = wider->hosts;
    spec->publish = wider->publish;
    spec->reach = wider->reach;
    spec->settings = wider->settings;
}

void services_tend(struct live *live)
{
    struct supervisor *supervisor = &live->supervisor;
    struct box *box = &supervisor->box;
    struct allowance *allowance = &live->allowance;
    if (!allowance->is_pending || box->widening)
        return;
    allowance->is_pending = false;

    scoped_arena arena = {0};
    struct result news = {.arena = &arena};
    struct message reply = message_new(&arena, "allowed");
    bool is_granted = box->state == BOX_STANDING && box->plan.network == allowance->network;
    if (is_granted) {
        keep_rules(&live->invocation->spec, &allowance->spec);
        keep_rules(&supervisor->by_copy, &allowance->spec);
        ports_record(supervisor, &news);
        result_add_notes(&news, &allowance->notes);
        message_add_list(&reply, "note", &news.notes);
    }
    if (allowance->client && is_granted)
        client_send_last(allowance->client, &reply);
    else if (allowance->client && box->state == BOX_STANDING)
        client_refuse(allowance->client, "%s", box->widening_error.text);
    else if (allowance->client)
        say_busy(allowance->client, &arena);
    allowance->client = NULL;
}

/* Nothing changes unless all of it can, so a refused rule does not haunt later jobs. */
void serve_allow(struct live *live, struct client *client, struct message *request)
{
    struct box *box = &live->supervisor.box;
    if (box->state != BOX_STANDING || live->allowance.is_pending) {
        say_busy(client, request->arena);
        return;
    }
    struct invocation wider = *live->invocation, added = {0};
    struct plan trial, *plan = arena_alloc(box->arena, sizeof *plan);
    struct error error;
    if (add_options(&wider, request, &live->arena, &error) &&
        add_options(&added, request, &live->arena, &error) &&
        plan_make(&trial, &wider.spec, live->supervisor.context, request->arena, &error) &&
        plan_widen(plan, &box->plan, &added.spec, &trial, box->arena, &error) &&
        gateway_widen(box, plan, &error)) {
        services_check(plan, &added.spec, box->arena, &plan->notes, NULL);
        live->allowance = (struct allowance){true, client, wider.spec, plan->network, plan->notes};
        client->tend = await_close;
    } else {
        client_refuse(client, "%s", error.text);
    }
}
