/* hutch allow */
#include <time.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "cli/live/client.h"

static bool ask(const struct invocation *invocation, struct message request, struct message *reply,
                struct error *error)
{
    struct live_address address;
    scoped_fd socket = connect_to_named(&address, invocation, request.arena, error);
    return socket >= 0 && control_open(socket, &address, request, error) &&
           control_await(socket, reply, NEVER, error);
}

/* A sandbox that has died is built anew for its next job, even one that runs nothing. */
static bool wait_until_it_stands(const struct invocation *invocation, struct arena *arena,
                                 struct error *error)
{
    struct live_address address;
    struct result result = {.arena = arena};
    nanosleep(&(struct timespec){.tv_nsec = 5 * MILLISECOND}, NULL);
    scoped_fd socket = connect_to_named(&address, invocation, arena, error);
    if (socket < 0)
        return false;
    detach_job(socket, &address, invocation, &result);
    return result.status == STATUS_EXITED || fail(error, "%s", result.message);
}

int command_allow(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    const struct spec *spec = &invocation->spec;
    struct message request = message_new(arena, "allow"), reply;
    struct error error;
    if (fault)
        return refuse_with(fault);
    if (invocation->command.words.count ||
        !(spec->hosts.count || spec->publish.count || spec->reach.count)) {
        fail(&error, "after the name comes --allow-host HOST, --publish PORT or --reach PORT");
        return refuse_with(&error);
    }
    each (setting, &spec->settings)
        if (!same(setting->name, "workspace"))
            message_add(&request, setting->name, setting->value);

    for (;;) {
        reply = (struct message){arena};
        if (!ask(invocation, request, &reply, &error) ||
            (message_is(&reply, "busy") && !wait_until_it_stands(invocation, arena, &error)))
            return refuse_with(&error);
        if (!message_is(&reply, "busy"))
            break;
    }
    string_list notes = message_list(&reply, "note");
    each (note, &notes)
        if (!invocation->quiet)
            say("%s", *note);
    return 0;
}
