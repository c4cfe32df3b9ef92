/* The keys of --credential: where each one is, and where it may go. No value is ever in a plan. */
#pragma once

#include "base/stamp.h"
#include "plan/network.h"

enum { MAX_KEYS = 64, MAX_GRANTS = 1024, MAX_KEY_SIZE = 8192 };

/* The supervisor writes these files when the sandbox's certificate authority has been made. */
#define AUTHORITY_FOLDER "/etc/hutch/authority"
#define ALL_AUTHORITIES "all.pem"
#define ADDED_AUTHORITIES "added.pem" /* without the system's */
#define JAVA_AUTHORITIES "all.jks"

/* The requests in which a key may be used. */
struct grant {
    const char *name;         /* of the key */
    struct endpoint endpoint; /* with no port, 443 */
    const char *path;         /* a prefix, with no slash at its end; "" for all */
    string_list methods;      /* none for all */
    const char *origin;
};
typedef LIST(struct grant) grant_list;

enum key_source { KEY_FROM_VARIABLE, KEY_FROM_FILE, KEY_FROM_COMMAND };
enum key_encoding { KEY_AS_IT_IS, KEY_IN_URL, KEY_IN_BASE64 };

struct key_plan {
    const char *name, *origin;
    enum key_source source;
    const char *from; /* a variable's name, a path without links, or shell text */
    grant_list grants;

    /* What the plan's variables hold in place of the stand-in, until the key has been read. */
    const char *marker;

    /* A registry's token is a part of a variable or of a file of settings. */
    bool is_token;
    size_t offset, size; /* with no size, all of it */
    struct stamp stamp;  /* of the file in which those were found */
    enum key_encoding encoding;
};

struct keys_plan {
    LIST(struct key_plan) keys;
    size_t grant_count;
    const char *program;       /* hutch-tls */
    const char *system_bundle; /* the host's file of certificate authorities, or "" */
    string_list bundles;       /* those that the caller adds */
};

/* The key of a --credential that has this name, or that is read from this variable; or NULL. */
const struct key_plan *key_held_in(const struct keys_plan *keys, const char *variable);
