#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Words that do not fit are cut and marked, so that what comes after them (the cause) survives. */
static void compose(struct error *error, const char *before, const char *format, va_list arguments,
                    const char *joint, const char *after)
{
    int saved = errno;
    char words[sizeof error->text / 2];
    if (vsnprintf(words, sizeof words, format, arguments) >= (int)sizeof words)
        memcpy(words + sizeof words - sizeof "...", "...", sizeof "...");

    char text[sizeof error->text];
    if (snprintf(text, sizeof text, "%s%s%s%s", before, words, joint, after) >= (int)sizeof text)
        memcpy(text + sizeof text - sizeof "...", "...", sizeof "...");
    memcpy(error->text, text, strlen(text) + 1);
    errno = saved;
}

bool fail(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error->kind = ERROR_OTHER;
    error->code = 0;
    compose(error, "", format, arguments, "", "");
    va_end(arguments);
    return false;
}

bool fail_as(struct error *error, enum error_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error->kind = kind;
    error->code = errno;
    compose(error, "cannot ", format, arguments, ": ", strerror(error->code));
    va_end(arguments);
    return false;
}

bool fail_within(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(error, "", format, arguments, ": ", error->text);
    va_end(arguments);
    return false;
}

bool fail_hint(struct error *error, const char *format, ...)
{
    char before[sizeof error->text + sizeof "; "];
    snprintf(before, sizeof before, "%s; ", error->text);

    va_list arguments;
    va_start(arguments, format);
    compose(error, before, format, arguments, "", "");
    va_end(arguments);
    return false;
}
