/* The keeper reads its keys, makes an authority, confines itself, and forks for each connection. */
#include <openssl/err.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "companions/tls/tls.h"
#include "proxy/confine.h"
#include "proxy/keys/grant.h"
#include "proxy/pem.h"

/* A session may outlast its connection in the relay. */
enum { MAX_SESSIONS = 2 * MAX_CONNECTIONS };

/* One certificate names them all, and clients check each name against each constraint. */
enum { MAX_HOSTS = 256 };

struct keeper {
    struct arena arena;
    LIST(struct key) keys;
    endpoint_list hosts;
    string_list trusted; /* the certificates that the caller trusts */
    struct authority authority;
    struct contexts contexts;
};

static void add_host(struct keeper *keeper, const struct endpoint *endpoint)
{
    each (host, &keeper->hosts)
        if (same(host->host, endpoint->host))
            return;
    *list_push(&keeper->arena, &keeper->hosts) = *endpoint;
}

/* Where one port inside serves both names, a client may come by either. */
static void add_other_names(struct keeper *keeper)
{
    static const struct endpoint names[] = {{.host = "localhost"}, {.host = "127.0.0.1"}};
    each (key, &keeper->keys)
        each (grant, &key->grants)
            for (size_t i = 0; i < COUNT(names); i++) {
                struct endpoint other = names[i];
                other.port = grant->endpoint.port;
                if (is_server_of(&grant->endpoint, &other))
                    add_host(keeper, &other);
            }
}

static struct span take_text(struct span *rest)
{
    struct span text = span_take(rest, strnlen(rest->bytes, rest->size));
    span_take(rest, rest->size != 0);
    return text;
}

/* With one read, so that each value is in one place, where a session can wipe it. */
static bool read_keys(struct keeper *keeper, struct error *error)
{
    struct arena *arena = &keeper->arena;
    off_t size = lseek(STDIN_FILENO, 0, SEEK_END);
    char *input = arena_alloc(arena, size > 0 ? (size_t)size + 1 : 1);
    if (size <= 0 || pread(STDIN_FILENO, input, (size_t)size, 0) != size)
        return fail_errno(error, "read the keys");
    close(STDIN_FILENO);

    for (struct span rest = {input, (size_t)size}; rest.size;) {
        struct key *key = list_push(arena, &keeper->keys);
        key->secret.inside = take_text(&rest);
        key->secret.outside = take_text(&rest);
        string_list lines = text_split(arena, take_text(&rest).bytes, "\n");
        each (line, &lines) {
            struct grant *grant = list_push(arena, &key->grants);
            if (!grant_parse(grant, arena, *line, error))
                return false;
            add_host(keeper, &grant->endpoint);
        }
    }
    if (keeper->hosts.count > MAX_HOSTS)
        return fail(error, "at most %d hosts can have keys", MAX_HOSTS);
    add_other_names(keeper);
    return true;
}

static bool read_bundles(struct keeper *keeper, char **paths, struct error *error)
{
    for (; *paths; paths++) {
        const char *text = **paths ? pem_read_certificates(&keeper->arena, *paths, error) : "";
        if (!text)
            return false;
        *list_push(&keeper->arena, &keeper->trusted) = text;
    }
    return true;
}

/* Gives the authority's certificate, or NULL. */
static const char *set_up(struct keeper *keeper, char **bundles, struct error *error)
{
    if (!proxy_detach("hutch-tls", error) || !read_keys(keeper, error) ||
        !read_bundles(keeper, bundles, error) || !keeper_confine(error))
        return NULL;
    /* The system's configuration is out of reach by now, and may name modules to load. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
    const char *authority = authority_create(&keeper->authority, &keeper->hosts, &keeper->arena);
    if (!authority)
        fail(error, "cannot make a certificate authority: %s",
             ERR_reason_error_string(ERR_peek_last_error()) ?: "OpenSSL gives no reason");
    return authority;
}

/* If a use cannot be put on record, the key is not used. */
static void report(const struct key_report *report)
{
    if (!write_all(KEEPER_REPORTS_FD, report, sizeof *report))
        _exit(EXIT_SETUP_FAILED);
}

static void serve(struct keeper *keeper, const struct endpoint *target, int client, int server)
{
    struct site site = {.report = report};
    close(KEEPER_INTAKE_FD);
    each (key, &keeper->keys) {
        struct key kept = {key->secret};
        each (grant, &key->grants) {
            if (!is_server_of(&grant->endpoint, target))
                continue;
            *list_push(&keeper->arena, &kept.grants) = *grant;
            site.endpoint = grant->endpoint;
        }
        if (kept.grants.count)
            *list_push(&keeper->arena, &site.keys) = kept;
        else
            explicit_bzero((char *)key->secret.outside.bytes, key->secret.outside.size);
    }
    site.endpoint.port = target->port;
    if (site.keys.count)
        session_run(&site, &keeper->contexts, client, server);
}

/* This waits for the first connection, so that a run which makes none does not pay for it. */
static bool prepare_contexts(struct keeper *keeper)
{
    struct contexts *contexts = &keeper->contexts;
    if (contexts->inward)
        return true;
    return (contexts->inward = authority_serve(&keeper->authority)) &&
           (contexts->outward = trust_context(&keeper->trusted, &keeper->arena));
}

static void run(struct keeper *keeper)
{
    for (size_t sessions = 0;;) {
        struct endpoint target;
        int fds[2] = {-1, -1};
        ssize_t got = receive_with_fds(KEEPER_INTAKE_FD, &target, sizeof target, fds,
                                       &(size_t){COUNT(fds)}, 0);
        scoped_fd client = fds[0], server = fds[1];
        if (got != sizeof target || !prepare_contexts(keeper))
            break;
        target.host[MAX_HOST] = '\0';
        while (sessions && waitpid(-1, NULL, sessions < MAX_SESSIONS ? WNOHANG : 0) > 0)
            sessions--;
        pid_t session = fork();
        if (session == 0) {
            serve(keeper, &target, client, server);
            _exit(0);
        }
        sessions += session > 0;
        if (session < 0)
            report(&(struct key_report){KEY_FAILED, "hutch-tls could not start a process"});
    }
    while (wait(NULL) > 0)
        continue;
}

int main(int count, char **words)
{
    int type = 0;
    getsockopt(KEEPER_REPORTS_FD, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    if (type != SOCK_SEQPACKET || count < 2 || !same(words[1], HUTCH_VERSION)) {
        say("hutch " HUTCH_VERSION " starts this program itself; see --credential in hutch(1)");
        _exit(EXIT_SETUP_FAILED);
    }
    struct keeper keeper = {0};
    struct error error;
    const char *authority = set_up(&keeper, words + 2, &error);
    const char *answer = authority ?: error.text;
    if (write_all(KEEPER_REPORTS_FD, answer, strlen(answer)) && authority)
        run(&keeper);
    _exit(0);
}
