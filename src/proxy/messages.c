#include "proxy/messages.h"

#include <stdio.h>

#include "base/text.h"

const char *reply_allow_with(struct arena *arena, const struct dial_reply *reply)
{
    if (!reply->missing.host[0])
        return NULL;
    uint16_t implied = reply->missing.port == HTTP_PORT ? HTTP_PORT : HTTPS_PORT;
    const char *host = endpoint_text(arena, &reply->missing, implied);
    return arena_printf(arena, "--allow-host %s", text_quote(arena, host));
}

void reply_set(struct dial_reply *reply, enum reply_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    reply->kind = kind;
    vsnprintf(reply->why, sizeof reply->why, format, arguments);
    va_end(arguments);
}
