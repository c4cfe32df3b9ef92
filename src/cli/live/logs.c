/* hutch logs and hutch stop: the commands about a job that has no caller of its own. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "cli/live/client.h"
#include "report/report.h"
#include "supervise/streams/escapes.h"

/* Sends the verb with the job's number, if one is given. -1 on failure. */
static int ask_about_job(const struct invocation *invocation, struct message request,
                         struct error *error)
{
    const string_list *words = &invocation->command.words;
    uint64_t job = 0;
    if (words->count > 1 || (words->count && !text_to_number(words->items[0], INT64_MAX, &job)))
        return fail(error, "after the name comes one job's number; hutch ps lists them"), -1;
    message_add(&request, "job", words->count ? words->items[0] : NULL);

    struct live_address address;
    scoped_fd socket = connect_to_named(&address, invocation, request.arena, error);
    return socket >= 0 && control_open(socket, &address, request, error) ? fd_take(&socket) : -1;
}

/* To a terminal, the output passes the same filter as a job's own would. */
static bool print_output(const struct message *output, struct escapes *escapes, bool is_quiet)
{
    uint64_t dropped = message_number(output, "dropped");
    if (dropped && !is_quiet)
        say("The log has lost %" PRIu64 " bytes here: it keeps a job's last 1M.", dropped);
    if (!escapes)
        return write_all(STDOUT_FILENO, output->bytes, output->size);
    escapes->out.size = 0;
    escapes_filter(escapes, output->bytes, output->size);
    if (!message_is(output, "output"))
        escapes_finish(escapes);
    return write_all(STDOUT_FILENO, escapes->out.bytes, escapes->out.size);
}

int command_logs(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    struct error error;
    struct message request = message_new(arena, "logs");
    message_add_number(&request, "follow", invocation->live.follow);
    if (!fault && invocation->live.name && !invocation->command.words.count)
        *list_push(arena, &invocation->command.words) = "1";
    scoped_fd socket = fault ? -1 : ask_about_job(invocation, request, &error);
    if (socket < 0)
        return refuse_with(fault ?: &error);

    struct escapes escapes = {.allowed = invocation->spec.escapes, .out.arena = arena};
    for (bool is_terminal = isatty(STDOUT_FILENO);;) {
        scoped_arena scratch = {0};
        struct message reply = {&scratch};
        if (!control_await(socket, &reply, NEVER, &error))
            return refuse_with(&error);
        if (!print_output(&reply, is_terminal ? &escapes : NULL, invocation->quiet))
            return fail_errno(&error, "write the log"), refuse_with(&error);
        if (message_is(&reply, "result") || message_is(&reply, "running")) {
            struct result result = {.arena = &scratch};
            control_unpack_result(&reply, &result);
            if (message_is(&reply, "running"))
                result.status = STATUS_EXITED; /* it has no end to report yet */
            report_print(invocation, &result);
        }
        if (!message_is(&reply, "output"))
            return 0;
    }
}

int command_stop(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    struct error error;
    struct message reply = {arena};
    scoped_fd socket = fault ? -1 : ask_about_job(invocation, message_new(arena, "stop"), &error);
    control_wake(socket);
    if (socket < 0 || !control_await(socket, &reply, NEVER, &error))
        return refuse_with(fault ?: &error);
    string_list notes = message_list(&reply, "note");
    each (note, &notes)
        if (!invocation->quiet)
            say("%s", *note);
    return 0;
}
