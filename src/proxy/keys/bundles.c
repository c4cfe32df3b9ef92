#include "proxy/keys/bundles.h"

#include <endian.h>
#include <fcntl.h>

#include "base/fd.h"
#include "proxy/encoding.h"
#include "proxy/pem.h"

static bool append(int folder, const char *name, const struct buffer *bytes, struct error *error)
{
    scoped_fd file = openat(folder, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    return (file >= 0 && write_all(file, bytes->bytes, bytes->size)) ||
           fail_errno(error, "write %s/%s", AUTHORITY_FOLDER, name);
}

static void add_number(struct buffer *out, uint64_t number, size_t size)
{
    number = htobe64(number);
    buffer_add(out, (char *)&number + sizeof number - size, size);
}

static void add_counted(struct buffer *out, struct span bytes, size_t size_of_count)
{
    add_number(out, bytes.size, size_of_count);
    buffer_add(out, bytes.bytes, bytes.size);
}

/* Java reads no PEM. Gives the number of JKS entries that were added. */
static size_t add_java_entries(struct buffer *out, const char *pem, const char *alias)
{
    enum { TRUSTED_CERTIFICATE = 2 };
    static const char begin[] = "-----BEGIN CERTIFICATE-----";
    struct buffer der = {.arena = out->arena};
    size_t count = 0;
    while ((pem = strstr(pem, begin))) {
        der.size = 0;
        for (pem += strlen(begin); *pem && *pem != '-'; pem += strspn(pem, " \t\r\n")) {
            size_t size = strcspn(pem, " \t\r\n-");
            buffer_add(&der, pem, size);
            pem += size;
        }
        struct span bytes = decode_base64((struct span){der.bytes, der.size}, der.bytes);
        if (!bytes.size)
            continue;
        add_number(out, TRUSTED_CERTIFICATE, 4);
        add_counted(out, span_of(arena_printf(out->arena, "%s-%zu", alias, ++count)), 2);
        add_number(out, 0, 8); /* the date */
        add_counted(out, span_of("X.509"), 2);
        add_counted(out, bytes, 4);
    }
    return count;
}

bool bundles_begin(int folder, const struct keys_plan *keys, struct error *error)
{
    enum { JKS_VERSION = 2 };
    scoped_arena arena = {0};
    struct buffer text = {.arena = &arena}, head = text, entries = text;
    each (bundle, &keys->bundles)
        if (!pem_read_certificates(&text, *bundle, error))
            return false;
    if (!append(folder, ADDED_AUTHORITIES, &text, error) ||
        (*keys->system_bundle && !pem_read_certificates(&text, keys->system_bundle, error)))
        return false;

    /* The store has no checksum at its end, which Java reads only if it is given a password. */
    buffer_add_text(&head, "\xfe\xed\xfe\xed");
    add_number(&head, JKS_VERSION, 4);
    add_number(&head, add_java_entries(&entries, buffer_text(&text), "host") + 1, 4);
    return append(folder, ALL_AUTHORITIES, &text, error) &&
           append(folder, JAVA_AUTHORITIES, &head, error) &&
           append(folder, JAVA_AUTHORITIES, &entries, error);
}

bool bundles_finish(int folder, const char *authority, struct error *error)
{
    scoped_arena arena = {0};
    struct buffer text = {.arena = &arena}, entry = text;
    buffer_add_text(&text, authority);
    add_java_entries(&entry, authority, "hutch");
    return append(folder, ADDED_AUTHORITIES, &text, error) &&
           append(folder, ALL_AUTHORITIES, &text, error) &&
           append(folder, JAVA_AUTHORITIES, &entry, error);
}
