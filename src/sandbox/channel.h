/* The messages between the supervisor and init. No command ever holds either end. */
#pragma once

#include "sandbox/sandbox.h"

enum request_kind {
    REQUEST_RELEASE,
    REQUEST_SIGNAL,
    REQUEST_SUSPEND,
    REQUEST_RESUME, /* `value` says whether in the foreground */
    REQUEST_END,
};

struct request {
    enum request_kind kind;
    int value;
};

/* A sandbox with no descriptor open. */
struct sandbox sandbox_empty(void);

/* Closes those that came with a report. */
void close_handles(struct sandbox *handles);

/* False if the other side is gone. `error` and `handles` may be NULL. */
bool send_report(int channel, enum report_kind kind, int value, const struct error *error,
                 struct sandbox *handles);

/* Reports a step that failed, and exits. */
_Noreturn void exit_failed(int channel, enum report_kind kind, int value,
                           const struct error *error);

bool send_request(int channel, enum request_kind kind, int value);
bool receive_request(int channel, struct request *request);
