#include "proxy/url.h"

struct url url_split(struct span text)
{
    struct url url = {.path = text};
    url.scheme = span_take_until(&url.path, ":/?#@");
    if (!span_skip(&url.path, "://")) {
        url.scheme.size = 0;
        url.path = text;
    }

    url.authority = span_take_until(&url.path, "/?#");
    const char *at = memrchr(url.authority.bytes, '@', url.authority.size);
    if (at) {
        url.credentials = span_take(&url.authority, (size_t)(at - url.authority.bytes));
        span_skip(&url.authority, "@");
    }
    return url;
}
