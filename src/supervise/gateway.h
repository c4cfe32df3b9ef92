/* The supervisor's side of the proxy: what --allow-host, --publish and --reach let through. */
#pragma once

#include "sandbox/sandbox.h"

struct gateway;

/* Before the sandbox starts, for a plan that has a `network`. Binds the published ports. */
struct gateway *gateway_open(const struct plan *plan, struct arena *arena, struct error *error);

/* At REPORT_READY. The command is held until this has succeeded. Keeps the pointer. */
bool gateway_attach(struct gateway *gateway, const struct sandbox *sandbox, struct error *error);

/* Call gateway_serve when this descriptor (or -1) has POLLIN. */
int gateway_event_fd(const struct gateway *gateway);
void gateway_serve(struct gateway *gateway);

/* Moves what was reached and refused since the last call into the result. */
void gateway_report(struct gateway *gateway, struct result *result);

/* Takes NULL. */
void gateway_close(struct gateway *gateway);
