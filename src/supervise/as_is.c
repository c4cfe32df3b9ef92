#include "supervise/as_is.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/helper.h"
#include "base/kernel.h"
#include "base/text.h"
#include "report/verdict.h"
#include "supervise/streams/capture.h"

#define NOTE "This sandbox allows no nesting, so the command runs as it is, within its walls alone."

/* The kernel answers these flags with EINVAL, so no process is made whether or not it may nest. */
bool is_inside_without_nesting(void)
{
    char init[sizeof "hutch" + 1];
    return read_setting(AT_FDCWD, "/proc/1/cmdline", init, sizeof init) && same(init, "hutch") &&
           syscall(SYS_clone, CLONE_NEWUSER | CLONE_FS, 0, 0, 0, 0) < 0 && errno == EPERM;
}

static _Noreturn void become_command(const struct invocation *invocation, struct arena *arena)
{
    const struct command_line *command = &invocation->command;
    string_list argv = {0};
    const char *shell = access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
    if (command->interactive) {
        *list_push(arena, &argv) = getenv("SHELL") ?: shell;
    } else if (command->shell_text) {
        *list_push(arena, &argv) = shell;
        *list_push(arena, &argv) = "-c";
        *list_push(arena, &argv) = command->shell_text;
    }
    each (word, &command->words)
        *list_push(arena, &argv) = *word;
    *list_push(arena, &argv) = NULL;

    each (rule, &invocation->spec.env)
        if (strchr(rule->text, '='))
            putenv(arena_strdup(arena, rule->text));
    execvp(argv.items[0], (char *const *)argv.items);
    int code = errno;
    say("Cannot run %s: %s.", text_quote(arena, argv.items[0]), strerror(code));
    _exit(code == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

/* Takes what is waiting in a pipe, and closes that at its end. */
static bool take_output(int *pipe, struct capture *capture)
{
    char bytes[16 * 1024];
    ssize_t size = *pipe < 0 ? -1 : read(*pipe, bytes, sizeof bytes);
    if (size > 0)
        capture_add(capture, bytes, (size_t)size);
    else if (size == 0)
        fd_close(pipe);
    return size > 0;
}

/* Under --json the command has a process group of its own, so that a timeout ends all of it. */
static bool spawn(const struct invocation *invocation, struct arena *arena, struct pollfd events[3],
                  pid_t *pid)
{
    scoped_fd out = -1, err = -1;
    for (int i = 1; invocation->json && i <= 2; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return false;
        fcntl(events[i].fd = ends[0], F_SETFL, O_NONBLOCK);
        *(i == 1 ? &out : &err) = ends[1];
    }
    signal(SIGCHLD, SIG_DFL);
    if ((*pid = sys_clone(0, -1, &events[0].fd)) != 0)
        return *pid > 0;
    int second = invocation->spec.merge_output ? out : err;
    if (!helper_die_with_parent() ||
        (invocation->json && (setsid() < 0 || dup2(out, 1) < 0 || dup2(second, 2) < 0)))
        _exit(EXIT_SETUP_FAILED);
    become_command(invocation, arena);
}

static bool spawn_and_wait(const struct invocation *invocation, struct result *result,
                           struct error *error)
{
    const struct spec *spec = &invocation->spec;
    uint64_t timeout_ms = spec->limits.timeout_ms;
    int64_t began = clock_now(),
            deadline = timeout_ms ? began + (int64_t)timeout_ms * MILLISECOND : NEVER;
    struct pollfd events[] = {
        {-1, POLLIN}, {-1, POLLIN}, {-1, POLLIN}}; /* its end, and its output */
    struct capture out = {result->arena, capture_limit(spec)}, err = out;
    struct ending ending = {0};
    pid_t pid;
    if (!spawn(invocation, result->arena, events, &pid))
        return fail_errno(error, "start the command");

    while (!events[0].revents && !(ending.expired = clock_now() >= deadline)) {
        poll(events, COUNT(events), clock_poll_timeout(deadline));
        take_output(&events[1].fd, &out);
        take_output(&events[2].fd, &err);
    }
    kill(invocation->json ? -pid : pid, SIGKILL);
    waitpid(pid, &ending.wait_status, 0);
    /* A pipe holds a mebibyte at most, and a process that is left behind may go on writing. */
    for (int i = 0; i < 64; i++) {
        take_output(&events[1].fd, &out);
        take_output(&events[2].fd, &err);
    }
    for (size_t i = 0; i < COUNT(events); i++)
        fd_close(&events[i].fd);

    verdict(result, &ending, &(struct limit_values){0}, timeout_ms);
    result->out = capture_finish(&out);
    result->err = capture_finish(&err);
    result->duration = clock_now() - began;
    result_note(result, NOTE);
    return true;
}

bool run_as_is(const struct invocation *invocation, struct result *result, struct error *error)
{
    const struct spec *spec = &invocation->spec;
    if (spec->draft || spec->discard)
        return fail(error,
                    "this sandbox allows no nesting, and run as it is the command would write to "
                    "the workspace itself; start the outer hutch with --nesting yes");
    if (spec->chdir && chdir(spec->chdir) < 0)
        return fail_errno(error, "start in %s", spec->chdir);
    if (invocation->json || spec->result_file || spec->log_file || spec->limits.timeout_ms)
        return spawn_and_wait(invocation, result, error);
    if (!invocation->quiet)
        say(NOTE);
    become_command(invocation, result->arena);
}
