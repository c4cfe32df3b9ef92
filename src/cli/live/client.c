#include "cli/live/client.h"

#include "base/text.h"
#include "planner/planner.h"
#include "supervise/remote.h"

int connect_to_named(struct live_address *address, const struct invocation *invocation,
                     struct arena *arena, struct error *error)
{
    if (!invocation->live.name)
        return fail(error, "no sandbox is named; hutch ps lists them"), -1;
    return control_find(address, arena, invocation->env, invocation->spec.workspace.path,
                        invocation->live.name, error);
}

static struct message describe_detached(const struct invocation *invocation, struct arena *arena,
                                        bool is_first)
{
    const struct spec *spec = &invocation->spec;
    struct context context = context_here(arena, invocation);
    struct job job = {.result.arena = arena, .setup.fds = {FD_NONE, FD_NONE, FD_NONE, FD_NONE}};
    context.own_outputs = (string_list){0};
    job.runs_nothing = !invocation->command.words.count && !invocation->command.shell_text;
    job.cwd = invocation->command.workdir;
    /* The options of `hutch start` are the sandbox's, and hold for its first job as for any. */
    if (!is_first) {
        job.cwd = spec->chdir;
        job.env = plan_variables(spec, context.env, arena);
        job.timeout_ms = spec->limits.timeout_ms;
    }
    struct message request = remote_describe(&job, &context);
    message_add_number(&request, "detach", 1);
    message_add_number(&request, "endless", !job.timeout_ms && spec_origin(spec, "timeout").label);
    return request;
}

uint64_t detach_job(int socket, const struct live_address *address,
                    const struct invocation *invocation, struct result *result)
{
    struct message reply = {result->arena};
    struct error error;
    if (!control_open(socket, address,
                      describe_detached(invocation, result->arena, !invocation->live.detach),
                      &error) ||
        !control_await(socket, &reply, NEVER, &error)) {
        result_fail(result, &error);
    } else if (message_is(&reply, "busy")) {
        fail(&error, "%s is running %d jobs, which is the most; stop one", address->name,
             MAX_RUNNING_JOBS);
        result_fail(result, &error);
    } else {
        control_unpack_result(&reply, result);
        if (message_is(&reply, "started"))
            result->status = STATUS_EXITED;
    }
    return message_number(&reply, "job");
}

json_t *ask_status(int socket, const struct live_address *address, struct arena *arena,
                   struct error *error)
{
    struct message reply = {arena};
    if (!control_ask_status(socket, address, &reply, error))
        return NULL;
    json_t *status = json_loads(message_get(&reply, "json") ?: "", 0, NULL);
    if (!status)
        fail(error, "the answer of %s cannot be read", address->name);
    return status;
}

int refuse_with(const struct error *error)
{
    say("%s", error->text);
    return EXIT_SETUP_FAILED;
}
