/* Until its exec it is not dumpable, like init, so other calls cannot trace it or take its line. */
#include "sandbox/session_call.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/channel.h"
#include "sandbox/init/command.h"

enum { SCRIPT_FD = 3 };

/* A session of its own keeps `kill 0` within the call. */
static bool stand_by(const struct launch *launch, const int fds[PREPARE_FDS], int line,
                     struct error *error)
{
    const int stdio[] = {STDIO_INHERIT, fds[PREPARE_OUT], fds[PREPARE_ERR]};
    return command_take_stdio(launch->plan, stdio, line, error) &&
           (setsid() >= 0 || fail_errno(error, "start a session")) &&
           command_confine(launch, error) &&
           (launch->filter_is_custom || command_load_filters(launch, line, error));
}

/* Gives the words that came, ending with NULL; or NULL. */
static char **receive_errand(int line, struct errand *errand, struct arena *arena,
                             struct error *error)
{
    int fds[2];
    size_t count = COUNT(fds);
    ssize_t size = receive_with_fds(line, errand, sizeof *errand, fds, &count, 0);
    if (size <= 0 || (errand->has_input && dup2(fds[0], STDIN_FILENO) < 0) ||
        (errand->has_script &&
         (dup2(fds[count - 1], SCRIPT_FD) < 0 || fcntl(SCRIPT_FD, F_SETFD, 0) < 0))) {
        fail_errno(error, "receive the command");
        return NULL;
    }

    LIST(char *) words = {0};
    for (char *word = errand->words; word < (char *)errand + size; word += strlen(word) + 1)
        *list_push(arena, &words) = word;
    *list_push(arena, &words) = NULL;
    return words.items;
}

void call_become(const struct launch *launch, const int fds[PREPARE_FDS], struct arena *arena)
{
    struct error error;
    int line = fcntl(fds[PREPARE_LINE], F_DUPFD_CLOEXEC, SCRIPT_FD + 1);
    if (line < 0)
        fail_errno(&error, "keep the line to the supervisor");
    if (line < 0 || !stand_by(launch, fds, line, &error))
        exit_failed(line < 0 ? fds[PREPARE_LINE] : line, REPORT_FAILED, 0, &error);
    char **envp = plan_envp(launch->plan, arena);

    struct errand errand;
    char **words = receive_errand(line, &errand, arena, &error);
    if (!words)
        exit_failed(line, REPORT_FAILED, 0, &error);
    if (chdir(words[0]) < 0) {
        fail_errno(&error, "start in %s", words[0]);
        exit_failed(line, REPORT_NOT_STARTED, NO_DIRECTORY, &error);
    }
    if (launch->filter_is_custom && !command_load_filters(launch, line, &error))
        exit_failed(line, REPORT_FAILED, 0, &error);

    command_exec(words[1], words + 1, envp, &error);
    exit_failed(line, REPORT_NOT_STARTED, NO_PROGRAM, &error);
}
