/* hutch start, hutch exec, and hutch-sh, which does both as they are needed. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "cli/live/client.h"
#include "cli/project.h"
#include "live/live.h"
#include "report/report.h"
#include "spec/profile.h"
#include "supervise/as_is.h"
#include "supervise/remote.h"
#include "supervise/run.h"

static bool check_command(const struct command_line *command, struct error *error)
{
    return !command->shell_text || !command->words.count ||
           fail(error, "give either -c TEXT or a command, and quote TEXT as one word");
}

static bool start(struct invocation *invocation, struct live_address *address,
                  struct result *result, struct error *error)
{
    scoped_fd socket = live_start(invocation, address, result->arena, error);
    if (socket < 0)
        return false;
    detach_job(socket, address, invocation, result);
    /* After a failure, the connection ends when the name is free again. */
    struct message rest = {result->arena};
    struct error ended;
    if (result->status != STATUS_EXITED)
        control_await(socket, &rest, clock_now() + 2 * STOP_GRACE, &ended);
    return true;
}

int command_start(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    struct result result = {.arena = arena};
    struct live_address address;
    struct error error;
    if (!fault && !invocation->live.name)
        fail(&error, "the sandbox needs a name; try hutch start NAME");
    if (fault || !invocation->live.name || !check_command(&invocation->command, &error) ||
        !start(invocation, &address, &result, &error))
        result_fail(&result, fault ?: &error);
    if (result.status != STATUS_EXITED || !invocation->json)
        return finish_run(invocation, &result);

    scoped_fd socket = control_connect(&address);
    json_t *status = ask_status(socket, &address, arena, &error);
    if (!status)
        return refuse_with(&error);
    json_object_set_new(status, "notes", json_texts(&result.notes));
    return !json_write_line(STDOUT_FILENO, status);
}

static int exec_detached(int socket, const struct live_address *address,
                         const struct invocation *invocation, struct result *result)
{
    uint64_t job = detach_job(socket, address, invocation, result);
    if (job && invocation->json)
        return !json_write_line(STDOUT_FILENO, json_pack("{s:I, s:o}", "job", (json_int_t)job,
                                                         "notes", json_texts(&result->notes)));
    if (job)
        printf("%" PRIu64 "\n", job);
    return finish_run(invocation, result) ?: fflush(stdout) != 0;
}

int command_exec(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    struct command_line *command = &invocation->command;
    struct result result = {.arena = arena};
    struct remote remote = {.socket = -1};
    struct error error;
    command->interactive = !command->words.count && !command->shell_text;
    bool is_sound = !fault && check_command(command, &error);
    if (is_sound && invocation->live.tty && (invocation->json || invocation->live.detach))
        is_sound = fail(&error, "--tty cannot go with --%s", invocation->json ? "json" : "detach");
    if (is_sound && invocation->live.detach && invocation->spec.result_file)
        is_sound = fail(&error, "--result cannot go with --detach; hutch ps has the job's status");
    if (is_sound && command->interactive)
        is_sound = invocation->live.detach
                       ? fail(&error, "--detach needs a command")
                       : profile_apply_built_in(invocation, arena, "shell", &error);
    if (is_sound)
        remote.socket = connect_to_named(&remote.address, invocation, arena, &error);

    if (remote.socket < 0)
        run_refuse(invocation, fault ?: &error, &result);
    else if (invocation->live.detach)
        return exec_detached(remote.socket, &remote.address, invocation, &result);
    else
        run_remotely(invocation, &remote, &result);
    return finish_run(invocation, &result);
}

/* Two calls may both find no sandbox. The one that loses the name uses the other's. */
static bool start_for_shell(struct arena *arena, const char *name, struct result *result)
{
    const struct command *command = command_table;
    while (command->main != command_start)
        command++;
    char *words[] = {"--idle", "1h", "--", (char *)name, NULL};
    struct invocation invocation = {0};
    struct live_address address;
    struct error error;
    if (parse_with_project(&invocation, arena, command, words, &error) &&
        start(&invocation, &address, result, &error))
        return result->status == STATUS_EXITED;
    result_fail(result, &error);
    return error.code == EADDRINUSE;
}

int command_sh(struct arena *arena, char *const *words)
{
    const char *shell = access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
    struct invocation invocation = {.env = environ};
    string_list *argv = &invocation.command.words;
    invocation.live.name = getenv("HUTCH_SANDBOX") ?: "agent";
    for (*list_push(arena, argv) = shell; *words; words++)
        *list_push(arena, argv) = *words;

    /* A program inside may have been told that this is the user's shell. */
    if (is_inside_without_nesting()) {
        *list_push(arena, argv) = NULL;
        execv(shell, (char *const *)argv->items);
        say("cannot run %s: %s", shell, strerror(errno));
        return EXIT_SETUP_FAILED;
    }

    struct result result = {.arena = arena};
    struct live_address address;
    struct error error;
    scoped_fd found = connect_to_named(&address, &invocation, arena, &error);
    if (found < 0 && error.code == ENOENT && !start_for_shell(arena, invocation.live.name, &result))
        return finish_run(&invocation, &result);

    /* An image may lack the host's shell. If nothing answers, the job will say why. */
    struct message status = {arena};
    if (found < 0)
        found = connect_to_named(&address, &invocation, arena, &error);
    if (found >= 0 && control_ask_status(found, &address, &status, &error))
        argv->items[0] = message_get(&status, "shell") ?: shell;
    fd_close(&found);
    return command_exec(arena, &invocation, NULL);
}
