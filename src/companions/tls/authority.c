/* The sandbox's own certificate authority. Its key exists only in this process's memory. */
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "companions/tls/tls.h"

enum { DAY = 24 * 60 * 60, LIFETIME = 3650 * DAY };

static bool add_extension(X509 *certificate, X509 *issuer, int name, const char *value)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, name, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

/* X509_set_pubkey would load every encoder and decoder, which takes a third of the start. */
static bool set_public_key(X509 *certificate, EVP_PKEY *key)
{
    unsigned char *point = NULL;
    size_t size = EVP_PKEY_get1_encoded_public_key(key, &point);
    return size && X509_PUBKEY_set0_param(X509_get_X509_PUBKEY(certificate),
                                          OBJ_nid2obj(NID_X9_62_id_ecPublicKey), V_ASN1_OBJECT,
                                          OBJ_nid2obj(NID_X9_62_prime256v1), point, (int)size);
}

/* One that is not yet signed, or NULL. Without an issuer it is its own. */
static X509 *draft_certificate(const char *name, EVP_PKEY *key, X509 *issuer)
{
    X509 *made = X509_new();
    uint64_t serial;
    issuer = issuer ?: made;
    if (made && key && RAND_bytes((unsigned char *)&serial, sizeof serial) == 1 &&
        X509_set_version(made, X509_VERSION_3) &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) &&
        X509_gmtime_adj(X509_getm_notBefore(made), -DAY) &&
        X509_gmtime_adj(X509_getm_notAfter(made), LIFETIME) &&
        X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "O", MBSTRING_ASC,
                                   (const unsigned char *)name, -1, -1, 0) &&
        X509_set_issuer_name(made, X509_get_subject_name(issuer)) && set_public_key(made, key) &&
        add_extension(made, issuer, NID_subject_key_identifier, "hash"))
        return made;
    X509_free(made);
    return NULL;
}

static bool is_address(const struct endpoint *endpoint)
{
    return host_address(endpoint->host, &(struct in6_addr){0});
}

/* A kind of name that has no permitted entry would be permitted altogether. */
static const char *constraints(struct arena *arena, const endpoint_list *hosts)
{
    struct buffer text = {.arena = arena};
    size_t addresses = 0;
    buffer_add_text(&text, "critical");
    each (each_host, hosts) {
        const char *host = each_host->host;
        addresses += is_address(each_host);
        if (!is_address(each_host))
            buffer_printf(&text, ",permitted;DNS:%s", host);
        else
            buffer_printf(&text, ",permitted;IP:%s/%s", host,
                          strchr(host, ':') ? "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"
                                            : "255.255.255.255");
    }
    if (addresses == hosts->count)
        buffer_add_text(&text, ",permitted;DNS:invalid");
    if (!addresses)
        buffer_add_text(&text, ",excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::");
    return buffer_text(&text);
}

const char *authority_create(struct authority *authority, const endpoint_list *hosts,
                             struct arena *arena)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *own = draft_certificate("hutch sandbox authority", key, NULL);
    *authority = (struct authority){hosts, key, own};
    BIO *out = BIO_new(BIO_s_mem());
    char *text = NULL;
    if (own && out &&
        add_extension(own, own, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
        add_extension(own, own, NID_key_usage, "critical,keyCertSign") &&
        add_extension(own, own, NID_name_constraints, constraints(arena, hosts)) &&
        X509_sign(own, key, EVP_sha256()) && PEM_write_bio_X509(out, own)) {
        long size = BIO_get_mem_data(out, &text);
        text = arena_strndup(arena, text, (size_t)size);
    }
    BIO_free(out);
    return text;
}

/* Gives the certificate's DER, and its size; or 0. */
static int issue(const struct authority *authority, EVP_PKEY *key, unsigned char **der)
{
    scoped_arena arena = {0};
    string_list names = {0};
    each (host, authority->hosts)
        *list_push(&arena, &names) =
            arena_printf(&arena, "%s:%s", is_address(host) ? "IP" : "DNS", host->host);

    X509 *issuer = authority->certificate, *leaf = draft_certificate("hutch sandbox", key, issuer);
    bool is_signed =
        leaf && add_extension(leaf, issuer, NID_basic_constraints, "critical,CA:FALSE") &&
        add_extension(leaf, issuer, NID_key_usage, "critical,digitalSignature") &&
        add_extension(leaf, issuer, NID_ext_key_usage, "serverAuth") &&
        add_extension(leaf, issuer, NID_authority_key_identifier, "keyid:always") &&
        add_extension(leaf, issuer, NID_subject_alt_name, text_join(&arena, &names, ",")) &&
        X509_sign(leaf, authority->key, EVP_sha256());
    int size = is_signed ? i2d_X509(leaf, der) : 0;
    X509_free(leaf);
    return size;
}

/* Without an answer to ALPN a client falls back to HTTP/1.1, but some want to be told. */
static int choose_protocol(SSL *ssl __attribute__((unused)), const unsigned char **chosen,
                           unsigned char *chosen_size, const unsigned char *offered, unsigned size,
                           void *data __attribute__((unused)))
{
    static const unsigned char ours[] = "\x08http/1.1\x08http/1.0";
    return SSL_select_next_proto((unsigned char **)chosen, chosen_size, ours, sizeof ours - 1,
                                 offered, size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

SSL_CTX *authority_serve(struct authority *authority)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    unsigned char *der = NULL;
    int size = issue(authority, key, &der);
    EVP_PKEY_free(authority->key);
    authority->key = NULL;

    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    bool is_made = size > 0 && context && SSL_CTX_use_certificate_ASN1(context, size, der) &&
                   SSL_CTX_use_PrivateKey(context, key) && SSL_CTX_set_num_tickets(context, 0);
    OPENSSL_free(der);
    EVP_PKEY_free(key);
    if (is_made) {
        SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
        return context;
    }
    SSL_CTX_free(context);
    return NULL;
}
