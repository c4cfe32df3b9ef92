#include "run/gateway.h"

struct gateway *gateway_open(const struct plan *plan, struct arena *arena, struct error *error)
{
    (void)plan, (void)arena;
    fail(error, "this build has no proxy");
    return NULL;
}
bool gateway_attach(struct gateway *gateway, const struct sandbox *sandbox, struct error *error)
{
    (void)gateway, (void)sandbox, (void)error;
    return true;
}
int gateway_event_fd(const struct gateway *gateway)
{
    (void)gateway;
    return -1;
}
void gateway_serve(struct gateway *gateway)
{
    (void)gateway;
}
void gateway_report(struct gateway *gateway, struct result *result)
{
    (void)gateway, (void)result;
}
void gateway_close(struct gateway *gateway)
{
    (void)gateway;
}
