#include "proxy/pem.h"

#include "base/stamp.h"

enum { MAX_BUNDLE_SIZE = 16 << 20 };

bool pem_read_certificates(struct buffer *out, const char *path, struct error *error)
{
    scoped_arena scratch = {0};
    struct stamp stamp;
    char *text = read_stamped(&scratch, path, MAX_BUNDLE_SIZE, &stamp);
    if (!text)
        return fail_errno(error, "read the certificates in %s", path);

    bool inside = false;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *dashes = strchr(line, '-');
        if (dashes && strstr(dashes, "-----BEGIN "))
            inside = strstr(dashes, " CERTIFICATE-----");
        if (inside) {
            buffer_add_text(out, line);
            buffer_add_text(out, "\n");
        }
        inside &= !dashes || !strstr(dashes, "-----END ");
    }
    explicit_bzero(text, stamp.size);
    return true;
}
