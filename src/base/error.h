/* An error gathers context on its way up and is printed once, by whoever decides to stop. */
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(at) __attribute__((format(printf, (at), (at) + 1)))

/* The exit code of every failure that is hutch's own. */
enum { EXIT_SETUP_FAILED = 125 };

/* Flat, so that a child process can send it through a socket. The text is not yet escaped. */
struct error {
    int code; /* an errno value, or 0 */
    char text[2044];
};

/* Each of these returns false, for `return fail(...)`, and leaves errno alone. */

bool fail(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* "cannot <format>: <strerror(errno)>" */
bool fail_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* "<format>: <the error so far>" */
bool fail_within(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* "<the error so far>; <format>" */
bool fail_hint(struct error *error, const char *format, ...) PRINTF_LIKE(2);
