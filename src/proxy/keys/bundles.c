#include "proxy/keys/bundles.h"

#include <endian.h>
#include <fcntl.h>

#include "base/fd.h"
#include "proxy/encoding.h"
#include "proxy/pem.h"

static bool append(int folder, const char *name, struct span bytes, struct error *error)
{
    scoped_fd file = openat(folder, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    return (file >= 0 && write_all(file, bytes.bytes, bytes.size)) ||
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

static bool add_bundle(int folder, const char *text, bool is_systems, struct error *error)
{
    return (is_systems || append(folder, ADDED_AUTHORITIES, span_of(text), error)) &&
           append(folder, ALL_AUTHORITIES, span_of(text), error);
}

bool bundles_begin(int folder, const struct keys_plan *keys, struct error *error)
{
    enum { JKS_VERSION = 2, USUAL_SIZE = 256 * 1024 };
    scoped_arena arena = {0};
    struct buffer head = {&arena},
                  entries = {&arena, arena_alloc(&arena, USUAL_SIZE), 0, USUAL_SIZE};
    size_t count = 0;
    for (size_t i = 0; i < keys->bundles.count + !!*keys->system_bundle; i++) {
        bool is_systems = i == keys->bundles.count;
        const char *text = pem_read_certificates(
            &arena, is_systems ? keys->system_bundle : keys->bundles.items[i], error);
        if (!text || !add_bundle(folder, text, is_systems, error))
            return false;
        count += add_java_entries(&entries, text, arena_printf(&arena, "host-%zu", i));
    }

    /* The store has no checksum at its end, which Java reads only if it is given a password. */
    buffer_add_text(&head, "\xfe\xed\xfe\xed");
    add_number(&head, JKS_VERSION, 4);
    add_number(&head, count + 1, 4);
    return append(folder, JAVA_AUTHORITIES, (struct span){head.bytes, head.size}, error) &&
           append(folder, JAVA_AUTHORITIES, (struct span){entries.bytes, entries.size}, error);
}

bool bundles_finish(int folder, const char *authority, struct error *error)
{
    scoped_arena arena = {0};
    struct buffer entry = {&arena};
    add_java_entries(&entry, authority, "hutch");
    return add_bundle(folder, authority, false, error) &&
           append(folder, JAVA_AUTHORITIES, (struct span){entry.bytes, entry.size}, error);
}
