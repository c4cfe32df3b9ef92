/*
 * The authorities that a real server is verified against. OpenSSL takes 45 ms to load a system's
 * bundle, nearly all of it for the public keys. So only the subjects are read at first, and a
 * certificate is loaded when a chain asks for it, as from a folder of hashes.
 */
#include <openssl/x509v3.h>

#include "companions/tls/tls.h"

struct anchor {
    X509_NAME *subject;
    const unsigned char *der;
    long size;
};
typedef LIST(struct anchor) anchor_list;

/* The subject is the fifth field of a certificate's signed part, after an optional version. */
static X509_NAME *subject_of(const unsigned char *at, long size)
{
    enum { OUTER_SEQUENCES = 2, EARLIER_FIELDS = 4, MALFORMED = 0x80 };
    const unsigned char *end = at + size;
    for (int step = 0; step < OUTER_SEQUENCES + EARLIER_FIELDS;) {
        long length;
        int tag, class;
        if (ASN1_get_object(&at, &length, &tag, &class, end - at) & MALFORMED)
            return NULL;
        at += step < OUTER_SEQUENCES ? 0 : length;
        step += class == V_ASN1_UNIVERSAL;
    }
    return d2i_X509_NAME(NULL, &at, end - at);
}

static void add_anchors(anchor_list *anchors, const char *certificates, struct arena *arena)
{
    BIO *input = BIO_new_mem_buf(certificates, -1);
    while (input && !BIO_eof(input)) {
        char *label, *header;
        unsigned char *der;
        long size;
        if (!PEM_read_bio(input, &label, &header, &der, &size))
            continue;
        X509_NAME *subject = subject_of(der, size);
        if (subject)
            *list_push(arena, anchors) = (struct anchor){subject, der, size};
        OPENSSL_free(label);
        OPENSSL_free(header);
    }
    BIO_free(input);
}

/* All that have the name go into the store, from which OpenSSL picks the one that has signed. */
static int load_by_subject(X509_LOOKUP *lookup, X509_LOOKUP_TYPE type, const X509_NAME *name,
                           X509_OBJECT *found)
{
    const anchor_list *anchors = X509_LOOKUP_get_method_data(lookup);
    bool is_found = false;
    each (anchor, anchors) {
        if (type != X509_LU_X509 || X509_NAME_cmp(anchor->subject, name) != 0)
            continue;
        X509 *loaded = d2i_X509_AUX(NULL, &(const unsigned char *){anchor->der}, anchor->size);
        is_found |= loaded && X509_STORE_add_cert(X509_LOOKUP_get_store(lookup), loaded) &&
                    X509_OBJECT_set1_X509(found, loaded);
    }
    return is_found;
}

SSL_CTX *trust_context(const string_list *bundles, struct arena *arena)
{
    static const unsigned char protocols[] = "\x08http/1.1";
    anchor_list *anchors = arena_alloc(arena, sizeof *anchors);
    each (bundle, bundles)
        add_anchors(anchors, *bundle, arena);

    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    X509_LOOKUP_METHOD *method = X509_LOOKUP_meth_new("bundle");
    X509_LOOKUP *lookup =
        context && method && X509_LOOKUP_meth_set_get_by_subject(method, load_by_subject)
            ? X509_STORE_add_lookup(SSL_CTX_get_cert_store(context), method)
            : NULL;
    if (!lookup || !X509_LOOKUP_set_method_data(lookup, anchors) ||
        !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        SSL_CTX_set_alpn_protos(context, protocols, sizeof protocols - 1) != 0)
        return NULL;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    /* As in curl, whatever the caller lists is trusted, be it a root or not. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    return context;
}

bool trust_expect(SSL *ssl, const char *host)
{
    if (host_address(host, &(struct in6_addr){0}))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(ssl, host) && SSL_set1_host(ssl, host);
}
