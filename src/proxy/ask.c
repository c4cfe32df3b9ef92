/* A dialer's work under --ask: to put a refusal to the person, and dial if it is lifted. */
#include <unistd.h>

#include "base/fd.h"
#include "proxy/broker.h"

/* The host's own services and a cloud's credentials are too much to give away with one key. */
bool can_ask_about(const struct network_plan *network, const struct dial_reply *reply)
{
    struct in6_addr address;
    const char *host = reply->missing.host;
    if (!network->asks || reply->kind != REPLY_REFUSED || !*host || host_is_localhost(host))
        return false;
    return !host_address(host, &address) || address_scope(&address) == SCOPE_PUBLIC ||
           address_scope(&address) == SCOPE_PRIVATE;
}

/* If the answer is no, the reply's reason says how it came to that. */
static bool is_granted(int supervisor, struct dial_reply *reply)
{
    int ends[2];
    struct ruling ruling = {.why = "the question was lost"};
    struct dial_reply question = *reply;
    question.kind = REPLY_QUESTION;
    alarm(ASK_SECONDS + DIAL_SECONDS);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
        scoped_fd ours = ends[0];
        send_with_fds(supervisor, &question, sizeof question, &ends[1], 1);
        close(ends[1]);
        if (read(ours, &ruling, sizeof ruling) != sizeof ruling)
            ruling.is_granted = false;
    }
    if (!ruling.is_granted)
        reply_set(reply, REPLY_REFUSED, "%s, and %s", question.why, ruling.why);
    return ruling.is_granted;
}

/* A yes adds a rule to this dialer's own copy of the plan, so it serves one connection. */
int dial_asking(const struct network_plan *network, const struct dial_request *request,
                int supervisor, struct dial_reply *reply)
{
    scoped_arena arena = {0};
    struct network_plan wider = *network;
    wider.hosts.capacity = wider.hosts.count; /* so that the first push makes a copy */

    int server = reply->kind == REPLY_REFUSED ? -1 : dial_host(network, request, reply);
    for (int round = 0; round < MAX_QUESTIONS_OF_A_DIAL && can_ask_about(network, reply); round++) {
        if (!is_granted(supervisor, reply))
            break;
        *list_push(&arena, &wider.hosts) = (struct host_rule){reply->missing};
        *reply = (struct dial_reply){.id = reply->id, .target = reply->target};
        server = dial_host(&wider, request, reply);
    }
    return server;
}
