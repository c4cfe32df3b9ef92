#include "supervise/ports.h"

#include "base/fd.h"
#include "base/text.h"
#include "control/control.h"
#include "proxy/proxy.h"

void ports_recall(struct supervisor *supervisor)
{
    const struct network_plan *network = supervisor->box.plan.network;
    for (size_t i = 0; network && i < network->publish.count && i < supervisor->port_count; i++)
        if (network->publish.items[i].is_picked)
            network->publish.items[i].port = supervisor->ports[i].host;
}

void ports_record(struct supervisor *supervisor, struct result *result)
{
    const forward_list *published = &supervisor->box.plan.network->publish;
    for (size_t i = 0; i < published->count; i++) {
        const struct forward *forward = &published->items[i];
        if (forward->is_picked && forward->port != supervisor->ports[i].host)
            result_note(result, "Port %u inside is published at 127.0.0.1:%u.",
                        forward->target.port, forward->port);
        supervisor->ports[i] = (struct port_pair){forward->port, forward->target.port};
    }
    supervisor->port_count = published->count;
}

static bool is_reached(const struct network_plan *network, const char *name)
{
    each (forward, &network->reach)
        if (forward->is_service && same(forward->target.host, name))
            return true;
    return false;
}

bool services_check(const struct plan *plan, const struct spec *spec, struct arena *arena,
                    string_list *notes, struct error *error)
{
    each (rule, &spec->reach) {
        if (!rule->sandbox || rule->origin.kind != ORIGIN_FLAG || !plan->network ||
            !is_reached(plan->network, rule->sandbox))
            continue;
        struct live_address address;
        struct error why;
        scoped_fd found = control_search(&address, arena, control_folder(arena, plan->caller.env),
                                         services_home(plan), false, rule->sandbox, &why);
        if (found < 0 && error)
            return fail(error, "--reach: %s", why.text);
        if (found < 0)
            *list_push(arena, notes) = arena_printf(arena, "For --reach, %s.", why.text);
    }
    return true;
}
