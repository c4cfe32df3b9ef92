/* The proxy's processes, as the supervisor holds them. messages.h says what each one does. */
#pragma once

#include "base/helper.h"
#include "proxy/messages.h"
#include "sandbox/sandbox.h"

/*
 * A process reads the network's plan from its standard input. On its channel it then sends a
 * `struct error` that says why it could not confine itself, or has no text. The relay sends one
 * too, on the broker's channel, which afterwards carries a copy of each `struct dial_reply`.
 */
enum { CHANNEL_FD = 3, USER_NAMESPACE_FD, NET_NAMESPACE_FD, KEEPER_FD };

/* In order. The broker and the relay share a channel, so either may be the first to report. */
enum proxy_state {
    PROXY_STARTED,
    PROXY_AWAITS_PUBLISHER,
    PROXY_AWAITS_TWO,
    PROXY_AWAITS_ONE,
    PROXY_SERVING,
};

struct proxy {
    enum proxy_state state;
    const struct plan *plan;
    struct helper broker, publisher;
    int channel, publisher_channel;                  /* neither blocks */
    int listeners[MAX_FORWARDS + MAX_LISTENERS + 1]; /* in the order of `struct relay_sockets` */
    size_t listener_count;
    int keeper; /* the intake of keys/messages.h, which stays the caller's; or -1 */
};

/* A pair of sockets, of which the first does not block. */
bool make_channel(int *ours, int *theirs, struct error *error);

/*
 * Binds the published ports, and leaves the processes to confine themselves while the sandbox is
 * built. Call proxy_stop even if this fails.
 */
bool proxy_start(struct proxy *proxy, const struct plan *plan, int keeper, struct error *error);

/*
 * The same for a sandbox that stands, with the listeners of the `old` proxy, if it has any, and the
 * rest of those of `plan`. That must only have added to the old one's. It is past PROXY_STARTED.
 */
bool proxy_start_wider(struct proxy *proxy, const struct plan *plan, const struct proxy *old,
                       const struct sandbox *sandbox, struct error *error);

/* Has it accept no more, and end with its last connection. It confirms that with REPLY_RETIRE. */
void proxy_retire(struct proxy *proxy);

/* The folder from which the names in --reach are looked for. */
const char *services_home(const struct plan *plan);

/* Has POLLIN when there is a report to hear or, at PROXY_SERVING, a reply. May be -1. */
int proxy_event_fd(const struct proxy *proxy);

/*
 * Goes on to the next state without waiting: first at REPORT_READY, when it takes the sandbox's
 * listeners, and then for each report. After the last it hands the relay its listeners.
 */
bool proxy_advance(struct proxy *proxy, struct sandbox *sandbox, struct error *error);

/* Kills and reaps them. */
void proxy_stop(struct proxy *proxy);

/* The command `hutch proxy`, which only hutch itself runs. */
int proxy_main(struct arena *arena, char *const *words);

/* Has the proxy open a tunnel, and sends its socket on standard output. Gives the exit code. */
int tunnel_main(struct arena *arena, const char *proxy_port, const char *host, const char *port);
