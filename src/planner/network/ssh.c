/*
 * ssh inside: the way through the proxy, the agent, and what the caller's ssh knows of the allowed
 * hosts. Nothing else of ~/.ssh comes in, since the list of one's hosts is private too.
 */
#include <errno.h>

#include "base/files.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "planner/network/network.h"
#include "planner/network/ssh_files.h"
#include "planner/steps.h"
#include "planner/system/image.h"

#define DROP_INS "/etc/ssh/ssh_config.d"
#define CONNECTOR "/etc/hutch/bin/hutch"

enum { SSH_PORT = 22, MAX_SSH_FILE = 16 << 20 };

static bool take_from(struct planner *planner, struct ssh *ssh, const char *given,
                      void (*take)(struct ssh *ssh, const string_list *lines))
{
    const char *path =
        resolve(planner, path_join(ssh->arena, planner->plan->caller.home, given), NULL);
    const char *text = path ? read_stamped(ssh->arena, path, MAX_SSH_FILE, NULL) : NULL;
    if (!text)
        return !path || (errno != EFBIG && errno_describes_path(errno)) ||
               fail_errno(planner->error, "read %s", path);
    string_list lines = text_split(ssh->arena, text, "\r\n");
    take(ssh, &lines);
    return true;
}

/* Names the caller's agent inside, if a --socket leads to it. */
static bool pass_agent(struct planner *planner)
{
    const char *agent = env_get(planner->plan->caller.env, "SSH_AUTH_SOCK");
    each (resolved, &planner->rules) {
        if (agent && resolved->rule->access == ACCESS_SOCKET &&
            same(resolved->path, resolve_loosely(planner, agent, NULL) ?: "")) {
            plan_setenv(planner->plan, planner->arena, "SSH_AUTH_SOCK", resolved->dest,
                        resolved->rule->origin.label);
            return true;
        }
    }
    return false;
}

/* A rule without a port is for the web, so it is no reason to read the caller's files. */
static void list_hosts(struct ssh *ssh, const struct network_plan *network)
{
    each (rule, &network->hosts) {
        uint16_t port = rule->endpoint.port;
        if (!port || rule->mirror)
            continue;
        const char *host =
            arena_printf(ssh->arena, "%s%s", rule->wildcard ? "*." : "", rule->endpoint.host);
        *list_push(ssh->arena, &ssh->hosts) = host;
        *list_push(ssh->arena, &ssh->names) =
            port == SSH_PORT ? host : arena_printf(ssh->arena, "[%s]:%u", host, port);
    }
}

/* ssh reads no proxy variable, and a host may have no program that speaks CONNECT but hutch. */
static void add_proxy_command(struct planner *planner, struct ssh *ssh, uint16_t port,
                              struct origin origin)
{
    string_list words = add_own_program(planner, CONNECTOR, MOUNT_OPTIONAL, origin);
    if (!words.count)
        return;
    buffer_printf(&ssh->config,
                  "Match host *,!localhost,!127.0.0.1,!::1\n"
                  "    ProxyCommand %s proxy connect %u '%%h' %%p\n"
                  "    ProxyUseFdpass yes\n"
                  "    ServerAliveInterval 240\n", /* The proxy gives up on a silent tunnel. */
                  text_join(planner->arena, &words, " "), port);
}

bool plan_ssh(struct planner *planner)
{
    scoped_arena scratch = {0};
    struct ssh ssh = {&scratch, .wants_every_key = planner->plan->host_network,
                      .config.arena = planner->arena, .known_hosts.arena = planner->arena};
    const struct network_plan *network = planner->plan->network;
    if (pass_agent(planner) && planner->plan->host_network)
        *list_push(&scratch, &ssh.hosts) = "*";
    if (network)
        list_hosts(&ssh, network);
    if (ssh.hosts.count &&
        !(take_from(planner, &ssh, ".ssh/config", ssh_take_aliases) &&
          take_from(planner, &ssh, ".ssh/known_hosts", ssh_take_host_keys) &&
          take_from(planner, &ssh, "/etc/ssh/ssh_known_hosts", ssh_take_host_keys)))
        return false;

    struct origin origin = own_origin("ssh");
    if (network && network->proxy_port)
        add_proxy_command(planner, &ssh, network->proxy_port, origin);
    /* In an image that file is a package's, and dpkg would stop to ask about another. */
    bool is_packaged =
        planner->plan->image && (planner->spec->pretends_root || type_in_image(planner, DROP_INS));
    if (ssh.config.size)
        add_file(planner, is_packaged ? DROP_INS "/00-hutch.conf" : "/etc/ssh/ssh_config",
                 buffer_text(&ssh.config), origin);
    if (ssh.known_hosts.size)
        add_file(planner, "/etc/ssh/ssh_known_hosts", buffer_text(&ssh.known_hosts), origin);
    return true;
}
