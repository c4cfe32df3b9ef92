/*
 * ssh inside: the way through the proxy, the agent, and what the caller's ssh knows of the allowed
 * hosts. Nothing else of ~/.ssh comes in, since the list of one's hosts is private too.
 */
#include <errno.h>
#include <fnmatch.h>

#include "base/files.h"
#include "base/path.h"
#include "base/sha.h"
#include "base/stamp.h"
#include "base/text.h"
#include "planner/network/network.h"

#define CONNECTOR "/etc/hutch/bin/hutch"

enum { SSH_PORT = 22, MAX_SSH_FILE = 16 << 20 };

struct ssh {
    struct planner *planner;
    struct arena *arena; /* for what does not go inside */
    string_list hosts;   /* those that ssh may reach, as patterns */
    string_list names;   /* the same as known_hosts has them: HOST, or [HOST]:PORT */
    struct buffer config, known_hosts;
};

/* In ssh's patterns a bracket is only itself. */
static bool fits(const char *pattern, const char *name)
{
    char escaped[2 * (MAX_HOST + sizeof "*.[]:65535")], *next = escaped;
    if (2 * strlen(pattern) >= sizeof escaped)
        return false;
    for (; *pattern; *next++ = *pattern++)
        if (*pattern == '[')
            *next++ = '\\';
    *next = '\0';
    return fnmatch(escaped, name, FNM_CASEFOLD) == 0;
}

/* Either may be the pattern. */
static bool fits_any(const char *word, const string_list *names)
{
    each (name, names)
        if (fits(word, *name) || fits(*name, word))
            return true;
    return false;
}

static void decode_base64(const char *text, unsigned char bytes[SHA1_SIZE])
{
    static const char alphabet[] = BASE64;
    uint32_t bits = 0;
    size_t size = 0, held = 0;
    for (const char *digit; size < SHA1_SIZE && *text && (digit = strchr(alphabet, *text));
         text++) {
        bits = bits << 6 | (uint32_t)(digit - alphabet);
        if ((held += 6) >= 8)
            bytes[size++] = (unsigned char)(bits >> (held -= 8));
    }
}

/* With HashKnownHosts a name is written as |1|SALT|HASH, where the hash is an HMAC (RFC 2104). */
static bool hashes_any(const char *word, const string_list *names)
{
    unsigned char salt[SHA_BLOCK_SIZE] = {0}, wanted[SHA1_SIZE] = {0};
    unsigned char inner[SHA_BLOCK_SIZE], outer[SHA_BLOCK_SIZE], hash[SHA1_SIZE];
    decode_base64(word + strlen("|1|"), salt);
    decode_base64(strrchr(word, '|') + 1, wanted);
    for (size_t i = 0; i < sizeof salt; i++) {
        inner[i] = salt[i] ^ 0x36;
        outer[i] = salt[i] ^ 0x5c;
    }
    each (name, names) {
        sha_hash(inner, sizeof inner, *name, strlen(*name), SHA1_SIZE, hash);
        sha_hash(outer, sizeof outer, hash, sizeof hash, SHA1_SIZE, hash);
        if (memcmp(hash, wanted, sizeof hash) == 0)
            return true;
    }
    return false;
}

/* A line is [@MARKER] NAMES TYPE KEY [COMMENT]. */
static void take_host_keys(struct ssh *ssh, const string_list *lines)
{
    each (line, lines) {
        string_list words = text_split(ssh->arena, *line, " \t");
        size_t first = words.count && words.items[0][0] == '@';
        if (words.count < first + 3 || words.items[0][0] == '#')
            continue;
        bool is_wanted = ssh->planner->plan->host_network;
        string_list names = text_split(ssh->arena, words.items[first], ",");
        each (name, &names)
            is_wanted |= (starts_with(*name, "|1|") ? hashes_any : fits_any)(*name, &ssh->names);
        words.count = first + 3;
        if (is_wanted)
            buffer_printf(&ssh->known_hosts, "%s\n", text_join(ssh->arena, &words, " "));
    }
}

/* A Host block of ~/.ssh/config, with only the settings that say where it leads. */
struct block {
    string_list patterns, settings;
    bool leads_to_allowed;
};

static void end_block(struct ssh *ssh, const struct block *block)
{
    string_list kept = {0};
    bool is_wanted = false;
    each (pattern, &block->patterns) {
        bool is_allowed = block->leads_to_allowed || fits_any(*pattern, &ssh->hosts);
        is_wanted |= is_allowed;
        if (is_allowed || **pattern == '!')
            *list_push(ssh->arena, &kept) = *pattern;
    }
    if (is_wanted && block->settings.count)
        buffer_printf(&ssh->config, "Host %s\n%s\n", text_join(ssh->arena, &kept, " "),
                      text_join(ssh->arena, &block->settings, "\n"));
}

/* A Match block has no patterns here, and so is left out. */
static void take_aliases(struct ssh *ssh, const string_list *lines)
{
    struct block block = {text_split(ssh->arena, "*", " ")};
    each (line, lines) {
        string_list words = text_split(ssh->arena, *line, " \t=\"");
        if (words.count < 2)
            continue;
        struct span key = span_of(words.items[0]);
        if (span_is(key, "host") || span_is(key, "match")) {
            end_block(ssh, &block);
            block = (struct block){0};
        }
        for (size_t i = 1; span_is(key, "host") && i < words.count && *words.items[i] != '#'; i++)
            *list_push(ssh->arena, &block.patterns) = words.items[i];
        if (span_is(key, "hostname"))
            block.leads_to_allowed = fits_any(words.items[1], &ssh->hosts);
        if (span_is(key, "hostname") || span_is(key, "port") || span_is(key, "user"))
            *list_push(ssh->arena, &block.settings) =
                arena_printf(ssh->arena, "    %s %s", words.items[0], words.items[1]);
    }
    end_block(ssh, &block);
}

static bool take_from(struct ssh *ssh, const char *given,
                      void (*take)(struct ssh *ssh, const string_list *lines))
{
    struct planner *planner = ssh->planner;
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
static void add_proxy_command(struct ssh *ssh, uint16_t port, struct origin origin)
{
    const char *program = real_path(ssh->planner->arena, "/proc/self/exe");
    if (!program)
        return;
    add_bind(ssh->planner, program, CONNECTOR, MOUNT_OPTIONAL, origin);
    buffer_printf(&ssh->config,
                  "Match host *,!localhost,!127.0.0.1,!::1\n"
                  "    ProxyCommand " CONNECTOR " proxy connect %u '%%h' %%p\n"
                  "    ProxyUseFdpass yes\n"
                  "    ServerAliveInterval 240\n", /* The proxy gives up on a silent tunnel. */
                  port);
}

bool plan_ssh(struct planner *planner)
{
    scoped_arena scratch = {0};
    struct ssh ssh = {planner, &scratch, .config.arena = planner->arena,
                      .known_hosts.arena = planner->arena};
    const struct network_plan *network = planner->plan->network;
    if (pass_agent(planner) && planner->plan->host_network)
        *list_push(&scratch, &ssh.hosts) = "*";
    if (network)
        list_hosts(&ssh, network);
    if (ssh.hosts.count && !(take_from(&ssh, ".ssh/config", take_aliases) &&
                             take_from(&ssh, ".ssh/known_hosts", take_host_keys) &&
                             take_from(&ssh, "/etc/ssh/ssh_known_hosts", take_host_keys)))
        return false;

    struct origin origin = own_origin("ssh");
    if (network && network->proxy_port)
        add_proxy_command(&ssh, network->proxy_port, origin);
    if (ssh.config.size)
        add_file(planner, "/etc/ssh/ssh_config", buffer_text(&ssh.config), origin);
    if (ssh.known_hosts.size)
        add_file(planner, "/etc/ssh/ssh_known_hosts", buffer_text(&ssh.known_hosts), origin);
    return true;
}
