/* The network: none, the host's, or listed hosts and ports through the proxy. */
#include "planner/network/network.h"

#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "control/control.h"
#include "planner/network/keys.h"
#include "planner/planner.h"
#include "proxy/upstream.h"
#include "sandbox/confine.h"

/* Below the ephemeral ports, and none that a test's own server is likely to want. */
enum { FIRST_PROXY_PORT = 31280 };

enum { MAX_RESOLVER_FILE = 16 << 20 };

/* `net = none` closes all that was opened before it, and `--net host` what a profile lists. */
static bool is_overruled(const struct spec *spec, struct origin origin)
{
    struct origin net = spec_origin(spec, "net");
    return origin.position < net.position &&
           (spec->net == NET_NONE || (net.kind == ORIGIN_FLAG && origin.kind != ORIGIN_FLAG));
}

static bool lists_port(const forward_list *forwards, uint16_t port)
{
    each (forward, forwards)
        if (forward->port == port)
            return true;
    return false;
}

static bool leads_to_port(const forward_list *forwards, uint16_t port)
{
    each (forward, forwards)
        if (forward->target.port == port)
            return true;
    return false;
}

static bool add_hosts(struct planner *planner, struct network_plan *network)
{
    each (given, &planner->spec->hosts) {
        struct host_rule rule;
        if (!host_rule_parse(&rule, given->text, planner->error))
            return fail_within(planner->error, "%s: '%s'", given->origin.label, given->text);
        rule.origin = given->origin.label;
        if (!is_overruled(planner->spec, given->origin))
            *list_push(planner->arena, &network->hosts) = rule;
    }
    return true;
}

static bool add_credentials(struct planner *planner, struct network_plan *network)
{
    const struct spec *spec = planner->spec;
    const rule_list *lists[] = {&spec->credentials, &spec->optional_credentials};
    bool is_dropped = false;
    for (size_t i = 0; i < COUNT(lists); i++) {
        each (rule, lists[i]) {
            is_dropped |= is_overruled(spec, rule->origin);
            if (!is_overruled(spec, rule->origin) && !add_credential(planner, network, rule, i > 0))
                return false;
        }
    }
    if (is_dropped && spec->net == NET_HOST)
        *list_push(planner->arena, &planner->plan->notes) =
            "With --net host there is no proxy to hold the profile's keys, so the command has "
            "none.";
    return true;
}

static bool add_published(struct planner *planner, struct network_plan *network)
{
    each (rule, &planner->spec->publish) {
        if (is_overruled(planner->spec, rule->origin))
            continue;
        bool repeated = false;
        each (earlier, &network->publish)
            repeated |= (earlier->is_picked ? 0 : earlier->port) == rule->host &&
                        earlier->target.port == rule->inside;
        if (repeated)
            continue;
        if (lists_port(&network->reach, rule->inside) || rule->inside == network->proxy_port)
            return fail(planner->error, "%s: port %u inside leads out, so it cannot be published",
                        rule->origin.label, rule->inside);
        if (rule->host && lists_port(&network->publish, rule->host))
            return fail(planner->error, "%s: port %u is published twice", rule->origin.label,
                        rule->host);
        *list_push(planner->arena, &network->publish) = (struct forward){
            rule->host, {"localhost", rule->inside}, rule->origin.label, .is_picked = !rule->host};
    }
    return true;
}

static bool is_same_server(const struct forward *one, const struct forward *other)
{
    return one->target.port == other->target.port && one->is_service == other->is_service &&
           (!one->is_service || same(one->target.host, other->target.host));
}

static bool add_reached(struct planner *planner, struct network_plan *network,
                        const struct forward *forward)
{
    each (earlier, &network->reach)
        if (earlier->port == forward->port)
            return is_same_server(earlier, forward) ||
                   fail(planner->error,
                        "%s: port %u inside leads to another server already; choose another with "
                        "--reach [NAME:]PORT:INSIDE",
                        forward->origin, forward->port);
    /*
     * Reaching a port that is published would forward in a circle. Reaching one to which a
     * published port leads would take the port on which the server inside has to listen.
     */
    if ((!forward->is_service && lists_port(&network->publish, forward->target.port)) ||
        leads_to_port(&network->publish, forward->port))
        return fail(planner->error, "%s: port %u cannot be both reached and published",
                    forward->origin, forward->port);
    if (network->reach.count == MAX_FORWARDS)
        return fail(planner->error, "%s: at most %d ports can be reached", forward->origin,
                    MAX_FORWARDS);
    *list_push(planner->arena, &network->reach) = *forward;
    return true;
}

/* Programs take these two names for the sandbox's own loopback, and never to the proxy. */
static bool stays_inside(const struct host_rule *rule)
{
    return !rule->wildcard &&
           (same(rule->endpoint.host, "localhost") || same(rule->endpoint.host, "127.0.0.1"));
}

static bool name_service(struct planner *planner, struct forward *forward, const char *name)
{
    struct endpoint *target = &forward->target;
    forward->is_service = true;
    if (same(name, "localhost") || host_address(name, &(struct in6_addr){0}))
        return fail(planner->error,
                    "'%s' is no sandbox's name; give the port alone for the host's loopback, or "
                    "use --allow-host",
                    name);
    return control_check_name(name, planner->error) &&
           span_copy(span_of(name), target->host, sizeof target->host);
}

static bool add_ports(struct planner *planner, struct network_plan *network)
{
    if (!add_published(planner, network))
        return false;
    each (rule, &planner->spec->reach) {
        struct forward forward = {rule->inside, {"localhost", rule->host}, rule->origin.label};
        if (rule->sandbox && !name_service(planner, &forward, rule->sandbox))
            return fail_within(planner->error, "%s", forward.origin);
        /* A project's profile applies to the service's own sandbox too, which has the port. */
        bool is_own = rule->sandbox && rule->host == rule->inside &&
                      same(rule->sandbox, planner->plan->context->live_name ?: "");
        if (!is_own && !is_overruled(planner->spec, rule->origin) &&
            !add_reached(planner, network, &forward))
            return false;
    }
    /* So that an allowed localhost:3141 works, it appears inside as if by --reach. */
    each (rule, &network->hosts) {
        struct forward forward = {rule->endpoint.port, rule->endpoint, rule->origin};
        if (stays_inside(rule) && forward.port && !add_reached(planner, network, &forward))
            return false;
    }
    return true;
}

static bool lists_address_in(const struct network_plan *network, const char *range)
{
    struct in6_addr address;
    each (rule, &network->hosts)
        if (!stays_inside(rule) && host_address(rule->endpoint.host, &address) &&
            address_within(&address, range))
            return true;
    return false;
}

/* All of the sandbox's own loopback, less the addresses that are listed as the host's. */
static string_list direct_hosts(struct planner *planner, const struct network_plan *network)
{
    static const char *const ranges[] = {"::1", "0.0.0.0", "127.0.0.0/8"};
    string_list hosts = text_split(planner->arena, "localhost 127.0.0.1", " ");
    if (planner->plan->hostname)
        *list_push(planner->arena, &hosts) = planner->plan->hostname;
    for (size_t i = 0; i < COUNT(ranges); i++)
        if (!lists_address_in(network, ranges[i]))
            *list_push(planner->arena, &hosts) = ranges[i];
    return hosts;
}

/*
 * Java reads no proxy variable. Maven's Apache transport reads Java's properties only when told to,
 * by one name in 3.9 and by another from 3.10 on.
 */
static const char *java_options(struct planner *planner, uint16_t port)
{
    const char *earlier = plan_getenv(planner->plan, "JAVA_TOOL_OPTIONS");
    if (earlier && strstr(earlier, arena_printf(planner->arena, "-Dhttps.proxyPort=%u ", port)))
        return earlier;
    return arena_printf(planner->arena,
                        "%s%s-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=%u "
                        "-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=%u "
                        "-Daether.connector.http.useSystemProperties=true "
                        "-Daether.transport.apache.useSystemProperties=true",
                        earlier ? earlier : "", earlier ? " " : "", port, port);
}

/* Who wants there to be a proxy, or NULL. */
static const char *proxy_origin(const struct network_plan *network)
{
    return network->hosts.count ? network->hosts.items[0].origin : network->asks;
}

static bool add_proxy(struct planner *planner, struct network_plan *network)
{
    uint16_t port = network->proxy_port ?: FIRST_PROXY_PORT;
    while (lists_port(&network->reach, port) || leads_to_port(&network->publish, port))
        port++;
    network->proxy_port = *list_push(planner->arena, &planner->plan->listen_ports) = port;

    const char *url = arena_printf(planner->arena, "http://127.0.0.1:%u", port);
    string_list hosts = direct_hosts(planner, network);
    const char *direct = text_join(planner->arena, &hosts, ",");
    const char *const variables[][2] = {
        {"http_proxy", url},         {"HTTP_PROXY", url},
        {"https_proxy", url},        {"HTTPS_PROXY", url},
        {"YARN_HTTP_PROXY", url},    {"YARN_HTTPS_PROXY", url},
        {"no_proxy", direct},        {"NO_PROXY", direct},
        {"NODE_USE_ENV_PROXY", "1"}, {"JAVA_TOOL_OPTIONS", java_options(planner, port)},
    };
    for (size_t i = 0; i < COUNT(variables); i++)
        plan_setenv(planner->plan, planner->arena, variables[i][0], variables[i][1],
                    proxy_origin(network));
    return upstream_read(network, planner->plan->caller.env, planner->arena, planner->error);
}

/* Reading follows the link that resolv.conf often is, to a file in /run that is not inside. */
static bool copy_host_file(struct planner *planner, const char *path, const char *more,
                           struct origin origin)
{
    const char *text = read_file(planner->arena, AT_FDCWD, path, MAX_RESOLVER_FILE, NULL);
    if (text)
        add_file(planner, path, arena_printf(planner->arena, "%s%s", text, more), origin);
    return text || errno == ENOENT || fail_errno(planner->error, "read %s", path);
}

static bool share_host_network(struct planner *planner, const struct network_plan *network)
{
    struct origin origin = spec_origin(planner->spec, "net");
    const char *rival = proxy_origin(network)    ? proxy_origin(network)
                        : network->reach.count   ? network->reach.items[0].origin
                        : network->publish.count ? network->publish.items[0].origin
                                                 : NULL;
    if (rival)
        return fail(planner->error,
                    "%s lists what may cross the network's wall, but %s takes that wall away; drop "
                    "one of them, or give --net none first",
                    rival, origin.label);

    struct plan *plan = planner->plan;
    plan->host_network = true;
    if (landlock_version() < LANDLOCK_FENCES_ABSTRACT)
        *list_push(planner->arena, &plan->notes) =
            "With --net host the command can reach the host's abstract Unix sockets, such as those "
            "of X11 and D-Bus. It takes Landlock on Linux 6.12 or later to fence them off.";

    const char *own_name = arena_printf(planner->arena, "\n127.0.0.1 localhost %s\n",
                                        plan->hostname ? plan->hostname : "");
    return copy_host_file(planner, "/etc/resolv.conf", "", origin) &&
           copy_host_file(planner, "/etc/hosts", own_name, origin);
}

static bool plan_crossings(struct planner *planner)
{
    const struct spec *spec = planner->spec;
    struct network_plan *network = arena_alloc(planner->arena, sizeof *network);
    bool mirrors = spec->mirrors && !is_overruled(spec, spec_origin(spec, "mirrors"));
    if (spec->ask && !is_overruled(spec, spec_origin(spec, "ask")))
        network->asks = spec_origin(spec, "ask").label;
    if (!add_hosts(planner, network) || !check_key_sources(planner))
        return false;

    if (spec->net == NET_HOST) {
        /* Every index can be reached, so only the settings matter and the rules are dropped. */
        return add_credentials(planner, network) && add_ports(planner, network) &&
               share_host_network(planner, network) && plan_certificates(planner) &&
               (!spec->mirrors || plan_mirrors(planner, &(struct network_plan){0}));
    }
    if ((mirrors && !plan_mirrors(planner, network)) || !add_credentials(planner, network) ||
        !add_ports(planner, network))
        return false;
    if (!proxy_origin(network) && !network->reach.count && !network->publish.count)
        return true;

    planner->plan->network = network;
    each (forward, &network->reach)
        *list_push(planner->arena, &planner->plan->listen_ports) = forward->port;
    return !proxy_origin(network) || (add_proxy(planner, network) && plan_certificates(planner));
}

/* With no way to their registries, npm tries again for a minute and pip for eight seconds. */
static void fail_installs_at_once(struct planner *planner)
{
    struct plan *plan = planner->plan;
    const struct command_line *command = &plan->context->command;
    const char *line = command->shell_text ?: text_join(planner->arena, &command->words, " ");
    if (plan->host_network || (plan->network && plan->network->proxy_port))
        return;
    if (strstr(line, "npm") || strstr(line, "npx") ||
        (plan->workspace &&
         may_exist(path_join(planner->arena, plan->workspace, "package.json")))) {
        plan_setenv(plan, planner->arena, "npm_config_fetch_retries", "0", "no network");
        plan_setenv(plan, planner->arena, "npm_config_update_notifier", "false", "no network");
    }
    if (strstr(line, "pip"))
        plan_setenv(plan, planner->arena, "PIP_RETRIES", "0", "no network");
}

bool plan_network(struct planner *planner)
{
    if (!plan_crossings(planner))
        return false;
    fail_installs_at_once(planner);
    return plan_ssh(planner);
}

static size_t count_network_files(const struct plan *plan)
{
    size_t count = 0;
    each (mount, &plan->mounts)
        count += same(mount->dest, "/etc/ssh/ssh_known_hosts") ||
                 path_within(mount->dest, "/etc/hutch/certificates");
    return count;
}

bool plan_widen(struct plan *wider, const struct plan *plan, const struct spec *added,
                const struct plan *anew, struct arena *arena, struct error *error)
{
    const struct network_plan *old = plan->network ?: &(struct network_plan){0};
    struct network_plan *network = arena_alloc(arena, sizeof *network);
    struct planner planner = {.plan = wider, .spec = added, .arena = arena, .error = error};
    *network =
        (struct network_plan){.keys = old->keys, .proxy_port = old->proxy_port, .asks = old->asks};
    each (rule, &old->hosts)
        *list_push(arena, &network->hosts) = *rule;
    each (forward, &old->reach)
        *list_push(arena, &network->reach) = *forward;
    each (forward, &old->publish)
        *list_push(arena, &network->publish) = *forward;

    *wider = (struct plan){.context = plan->context, .caller = plan->caller};
    wider->workspace = plan->workspace;
    wider->hostname = plan->hostname;
    wider->network = network;
    const char *java = plan_getenv(plan, "JAVA_TOOL_OPTIONS");
    if (java)
        plan_setenv(wider, arena, "JAVA_TOOL_OPTIONS", java, "hutch allow");
    if (added->hosts.count && count_network_files(anew) > count_network_files(plan))
        *list_push(arena, &wider->notes) =
            "Your own certificates and ssh's host keys come in only when a sandbox is built. If a "
            "command needs them, give --allow-host to hutch start.";
    return add_hosts(&planner, network) && add_ports(&planner, network) &&
           (!proxy_origin(network) || add_proxy(&planner, network));
}
