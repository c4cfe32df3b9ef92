/* One command, from spec to result. */
#pragma once

#include "spec/invocation.h"
#include "spec/result.h"

enum run_streams {
    STREAMS_CALLER,   /* the caller's input and output; the output is captured under --json */
    STREAMS_CAPTURED, /* no input, and the output goes into the result */
};

/* Failures are results too. Writes --result and --log, and prints nothing of its own. */
void run_command(const struct invocation *invocation, enum run_streams streams,
                 struct result *result);

struct remote;

/* The same with the caller's streams, as a job of the live sandbox that `remote` is connected to.
 */
void run_remotely(const struct invocation *invocation, struct remote *remote,
                  struct result *result);

/* For a spec that could not be read whole: reports `error` in the ways that it asks for. */
void run_refuse(const struct invocation *invocation, const struct error *error,
                struct result *result);
