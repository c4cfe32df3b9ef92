/* An error gathers context on its way up and is printed once, by whoever decides to stop. */
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(at) __attribute__((format(printf, (at), (at) + 1)))

/* The exit code of every failure that is hutch's own. */
enum { EXIT_SETUP_FAILED = 125 };

/* The failures that some caller tells apart. Code decides by these, and never by the text. */
enum error_kind {
    ERROR_OTHER,
    ERROR_FIRST_NAMESPACES, /* those that init is born in */
    ERROR_LATER_NAMESPACE,
    ERROR_UID_MAP,
    ERROR_GID_MAP,
    ERROR_LOOPBACK,
    ERROR_HOSTNAME,
    ERROR_PROPAGATION,
    ERROR_MOUNT_SOURCE,
    ERROR_FILE_SYSTEM,     /* a new one could not be made */
    ERROR_OCCUPIED,        /* a link's place is taken; the text says by what */
    ERROR_USER_NAMESPACES, /* they were to be impossible, and are not */
    ERROR_FILTER,
    ERROR_FORK,
    ERROR_DIRECTORY,
    ERROR_EXEC,
    ERROR_RUNTIME, /* it ended before the command did */
};

/* Flat, so that a child process can send it through a socket. The text is not yet escaped. */
struct error {
    enum error_kind kind;
    int code; /* an errno value, or 0 */
    char text[2040];
};

/* Each of these returns false, for `return fail(...)`, and leaves errno alone. */

bool fail(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* "cannot <format>: <strerror(errno)>" */
bool fail_as(struct error *error, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3);
#define fail_errno(error, ...) fail_as(error, ERROR_OTHER, __VA_ARGS__)

/* "<format>: <the error so far>" */
bool fail_within(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* "<the error so far>; <format>" */
bool fail_hint(struct error *error, const char *format, ...) PRINTF_LIKE(2);
