/*
 * The proxy is split by privilege, and this is all that its parts say to each other.
 *
 *   command ──HTTP──► relay ──errand──► broker ──fork──► dialer ──► a host, or the caller's proxy
 *                       ▲                                  │
 *                       └────────── outcome, socket ───────┴──outcome──► supervisor
 *
 * The relay parses requests and moves bytes, and can neither open a file nor make a socket. The
 * broker trusts nothing that the relay says, and holds it to the policy. A dialer lives for one
 * lookup and one connect, so a slow one delays nobody else.
 */
#pragma once

#include "proxy/host.h"

enum { MAX_CONNECTIONS = 512, MAX_METHOD = 31, MAX_TARGET = 8192, DIAL_SECONDS = 60 };

enum purpose {
    PURPOSE_TUNNEL,  /* CONNECT */
    PURPOSE_PLAIN,   /* any other method */
    PURPOSE_REACH,   /* --reach */
    PURPOSE_PUBLISH, /* --publish */
};

/* Sent up to the NUL of `path`. */
struct errand {
    uint32_t id;
    uint32_t purpose;
    uint32_t forward;       /* an index into the plan's `reach` or `publish` */
    struct endpoint target; /* with no host if the request spelt it oddly */

    /* For PURPOSE_PLAIN, of which the dialer writes the request line. */
    uint8_t minor_version;
    char method[MAX_METHOD + 1];
    char path[MAX_TARGET + 1];
};

enum verdict { VERDICT_FAILED, VERDICT_REFUSED, VERDICT_REACHED };

/* The relay's copy of VERDICT_REACHED comes with the socket. */
struct outcome {
    uint32_t id;
    enum verdict verdict;
    struct endpoint target;
    struct endpoint missing; /* the --allow-host that would lift a refusal, if any would */
    char why[1024];
};

/* The flag that allows `missing`, ready for a shell; or NULL. */
const char *outcome_allow_with(struct arena *arena, const struct outcome *outcome);

/* Sets the verdict and its reason. */
void outcome_set(struct outcome *outcome, enum verdict verdict, const char *format, ...)
    PRINTF_LIKE(3);
