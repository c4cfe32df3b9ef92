#include "proxy/messages.h"

#include <stdio.h>

#include "base/text.h"

const char *outcome_allow_with(struct arena *arena, const struct outcome *outcome)
{
    if (!outcome->missing.host[0])
        return NULL;
    uint16_t implied = outcome->missing.port == HTTP_PORT ? HTTP_PORT : HTTPS_PORT;
    const char *host = endpoint_text(arena, &outcome->missing, implied);
    return arena_printf(arena, "--allow-host %s", text_quote(arena, host));
}

void outcome_set(struct outcome *outcome, enum verdict verdict, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    outcome->verdict = verdict;
    vsnprintf(outcome->why, sizeof outcome->why, format, arguments);
    va_end(arguments);
}
