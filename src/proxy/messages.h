/*
 * The proxy is split by privilege, and this is all that its parts say to each other.
 *
 *   command ──HTTP──► relay ──request──► broker ──fork──► dialer ──► a host, or the caller's proxy
 *                       ▲                                   │
 *                       └─────────── reply, socket ─────────┴──reply──► supervisor
 *
 * The relay parses HTTP and moves bytes, and can neither open a file nor make a socket. The broker
 * trusts nothing that the relay says, and holds it to the policy. A dialer lives for one lookup and
 * one connect, so a slow one delays nobody else. For --publish the relay asks the publisher, which
 * connects to servers in the sandbox's own network.
 */
#pragma once

#include "proxy/host.h"

enum { MAX_CONNECTIONS = 512, MAX_METHOD = 31, MAX_TARGET = 8192, DIAL_SECONDS = 60 };

/* Under --ask a dialer may ask about a name, and then about the private address that it has. */
enum { ASK_SECONDS = 60, MAX_QUESTIONS_OF_A_DIAL = 2 };

enum purpose {
    PURPOSE_TUNNEL,  /* CONNECT */
    PURPOSE_PLAIN,   /* any other method */
    PURPOSE_REACH,   /* --reach */
    PURPOSE_PUBLISH, /* --publish */
};

/* The relay's request for a connection. It is sent up to the NUL of `path`. */
struct dial_request {
    uint32_t id;
    uint32_t purpose;
    uint32_t forward;       /* an index into the plan's `reach` or `publish` */
    struct endpoint target; /* with no host if the request spelt it oddly */

    /* For PURPOSE_PLAIN, of which the dialer writes the request line. */
    uint8_t minor_version;
    char method[MAX_METHOD + 1];
    char path[MAX_TARGET + 1];
};

/*
 * The last two answer no request. The supervisor shuts its side of the channel when the sandbox has
 * ended, and the broker tells the relay to send on what it still holds from there, and exit. It
 * sends SIGUSR1 when another proxy takes over, and the relay then only finishes its connections.
 */
enum reply_kind {
    REPLY_FAILED,
    REPLY_REFUSED,
    REPLY_REACHED,
    REPLY_QUESTION,
    REPLY_WIND_DOWN,
    REPLY_RETIRE
};

/* The relay's copy of REPLY_REACHED comes with the socket. */
struct dial_reply {
    uint32_t id;
    enum reply_kind kind;
    struct endpoint target;
    struct endpoint missing; /* the --allow-host that would lift a refusal, if any would */
    char why[1024];
};

/* REPLY_QUESTION is a refusal for the supervisor alone, with a socket on which this comes back. */
struct ruling {
    bool is_granted;
    char why[64];
};

/* The flag that allows `missing`, ready for a shell; or NULL. */
const char *reply_allow_with(struct arena *arena, const struct dial_reply *reply);

/* Sets the kind of the reply, and its reason. */
void reply_set(struct dial_reply *reply, enum reply_kind kind, const char *format, ...)
    PRINTF_LIKE(3);
