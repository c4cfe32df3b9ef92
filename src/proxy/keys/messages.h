/*
 * The keeper, hutch-tls, holds the keys and ends TLS for the hosts that have one. This is all that
 * it is told, and all that it says.
 *
 *   command ══TLS══► relay ══► session ══TLS, verified══► the key's host
 *                                 ▲ fork    │
 *   dialer ──two sockets──► keeper          └──report──► supervisor
 *
 * A dialer that has reached such a host gives the relay one end of a socket pair, and the keeper
 * the other with the real server. Neither the keeper nor a session can open a file or make a
 * socket. A session parses what the command sends, and has forgotten the keys of all other hosts by
 * then.
 *
 * The keeper's arguments are hutch's version and the bundles of certificates to trust. Its standard
 * input has three texts for each key, each with a NUL: the stand-in, the value, and the grants, one
 * to a line.
 */
#pragma once

#include "plan/keys.h"

/*
 * On the first the keeper sends its authority's certificate in PEM, or else why it could not start.
 * Then its sessions send reports. On the second come the dialers' `struct endpoint`s, each with its
 * two sockets. Once that one has closed, the keeper ends with its last session.
 */
enum { KEEPER_REPORTS_FD = 3, KEEPER_INTAKE_FD };

enum { MAX_REPORTED_PATH = 400 };

enum key_event {
    KEY_USED,    /* `text` is "NAME METHOD HOST:PORT PATH" */
    KEY_REFUSED, /* a request went beyond its grants, and `allow_with` may have the flag for it */
    KEY_FAILED,
};

struct key_report {
    enum key_event event;
    char text[1024], allow_with[1024];
};

/*
 * For a dialer. Puts the keeper in front of `*server`, which becomes the socket for the relay. On
 * failure errno says why.
 */
bool keeper_interpose(int intake, const struct endpoint *target, int *server);
