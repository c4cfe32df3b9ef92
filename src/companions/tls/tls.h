/* hutch-tls, the keeper. proxy/keys/messages.h says where it stands, and who trusts whom. */
#pragma once

#include <openssl/ssl.h>

#include "proxy/keys/swap.h"

/* authority.c: what the command is shown. */

typedef LIST(struct endpoint) endpoint_list;

struct authority {
    const endpoint_list *hosts;
    EVP_PKEY *key;
    X509 *certificate;
};

/* Makes one that can vouch for these hosts alone. Gives its certificate in PEM, or NULL. */
const char *authority_create(struct authority *authority, const endpoint_list *hosts,
                             struct arena *arena);

/* A context with a certificate for all of them, or NULL. The authority's key is destroyed. */
SSL_CTX *authority_serve(struct authority *authority);

/* trust.c: what the real server is held to. */

/* A context that trusts the certificates in the PEM texts, or NULL. It keeps using the arena. */
SSL_CTX *trust_context(const string_list *bundles, struct arena *arena);

/* Sets the name that is asked for, and that the server must prove. */
bool trust_expect(SSL *ssl, const char *host);

/* session.c */

struct contexts {
    SSL_CTX *inward, *outward;
};

/* Serves one connection to its end. Neither socket blocks. */
void session_run(const struct site *site, const struct contexts *contexts, int client, int server);
