/* A sandbox that outlives its commands: it is built once and then serves calls, side by side. */
#pragma once

#include "plan/plan.h"
#include "spec/result.h"

enum { MAX_RUNNING_CALLS = 64 };

/* One command. It belongs to the caller, who leaves it in place until it is `finished`. */
struct session_call {
    string_list argv;
    const char *cwd; /* absolute, or from where the plan starts; NULL for that place */
    int input;       /* for descriptor 0, or -1 for none. Borrowed until session_start returns. */
    int script;      /* for descriptor 3, likewise */
    uint64_t timeout_ms;

    struct result result; /* its arena is the call's */
    bool finished;
};

struct session;

/* Builds nothing yet. NULL if it fails. */
struct session *session_new(const struct invocation *invocation, struct error *error);

/* Builds the sandbox unless it stands. A failure goes into `result`; notes wait for a call. */
bool session_open(struct session *session, struct result *result);

/* At most MAX_RUNNING_CALLS at a time. A call that cannot start is finished at once. */
void session_start(struct session *session, struct session_call *call);

/* Ends every process that the call started. It finishes when they are gone. */
void session_cancel(struct session *session, struct session_call *call, int signal);

/* Call session_serve when this descriptor has POLLIN, or that moment (or NEVER) comes. */
int session_event_fd(const struct session *session);
int64_t session_next_check(const struct session *session);
void session_serve(struct session *session);

/* Ends the sandbox, and its calls as cancelled by `signal`. Last notes go into `result`. */
void session_close(struct session *session, int signal, struct result *result);
