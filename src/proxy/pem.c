#include "proxy/pem.h"

#include <string.h>

#include "base/stamp.h"

enum { MAX_BUNDLE_SIZE = 16 << 20 };

/* In place, since a system's bundle is large enough for a copy to show in the time of a start. */
const char *pem_read_certificates(struct arena *arena, const char *path, struct error *error)
{
    struct stamp stamp;
    char *text = read_stamped(arena, path, MAX_BUNDLE_SIZE, &stamp), *end = text;
    if (!text) {
        fail_errno(error, "read the certificates in %s", path);
        return NULL;
    }
    bool inside = false;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *dashes = strchr(line, '-');
        if (dashes && strstr(dashes, "-----BEGIN "))
            inside = strstr(dashes, " CERTIFICATE-----");
        bool is_last = dashes && strstr(dashes, "-----END ");
        if (inside) {
            size_t size = strlen(line);
            end = (char *)memmove(end, line, size + 1) + size;
            *end++ = '\n';
        }
        inside &= !is_last;
    }
    /* Only a file that lacks its last line feed has grown. */
    if (end > text + stamp.size)
        return arena_strndup(arena, text, (size_t)(end - text));
    explicit_bzero(end, (size_t)(text + stamp.size + 1 - end));
    return text;
}
