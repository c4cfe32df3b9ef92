#include "mcp/join.h"

#include "base/fd.h"
#include "base/text.h"

/* A wall that was asked for here would not stand, so to ignore its option would mislead. */
static bool check_options(const struct invocation *invocation, struct arena *arena,
                          struct error *error)
{
    string_list usable = text_split(
        arena, "join tools max-calls structured workspace timeout max-output log quiet", " ");
    if (invocation->mcp.fresh || invocation->live.name)
        return fail(error, "--%s cannot go with --join", invocation->mcp.fresh ? "fresh" : "name");
    each (setting, &invocation->spec.settings)
        if (setting->origin.kind == ORIGIN_FLAG && !list_has(&usable, setting->name) &&
            !same(setting->origin.label, "--ask-fd"))
            return fail(error, "--%s cannot go with --join; give it to hutch start", setting->name);
    return true;
}

bool join_sandbox(struct joined *joined, struct invocation *invocation, struct arena *arena,
                  struct error *error)
{
    struct spec *spec = &invocation->spec;
    struct live_address *address = &joined->address;
    if (!check_options(invocation, arena, error))
        return false;
    scoped_fd socket = control_find(address, arena, invocation->env, spec->workspace.path,
                                    invocation->mcp.join, error);
    struct message reply = {arena};
    if (socket < 0 || !control_ask_status(socket, address, &reply, error))
        return false;
    joined->draft = message_get(&reply, "draft");
    joined->shell = message_get(&reply, "shell");
    joined->hidden = message_list(&reply, "hide");
    joined->workspace = message_get(&reply, "workspace") ?: address->workspace;
    joined->logged.profiles = message_list(&reply, "profile");
    string_list names = message_list(&reply, "option"), values = message_list(&reply, "value");
    for (size_t i = 0; i < names.count && i < values.count; i++)
        *list_push(arena, &joined->logged.settings) =
            (struct setting){.name = names.items[i], .value = values.items[i]};
    spec->workspace.path = address->workspace;
    spec->draft = NULL; /* a profile may name another than the sandbox has */
    return true;
}
