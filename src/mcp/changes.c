#include "mcp/changes.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "report/verdict.h"
#include "store/draft/store.h"

static _Noreturn void become_diff(const struct session_call *call, int out, int err, pid_t server)
{
    char **argv = arena_alloc(call->result.arena, (call->argv.count + 1) * sizeof *argv);
    memcpy(argv, call->argv.items, call->argv.count * sizeof *argv);
    sigset_t none;
    sigemptyset(&none);
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (dup2(null, STDIN_FILENO) >= 0 && dup2(out, STDOUT_FILENO) >= 0 &&
        dup2(err, STDERR_FILENO) >= 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0 &&
        prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == server)
        execv("/proc/self/exe", argv);
    say("cannot run hutch draft diff: %s", strerror(errno));
    _exit(EXIT_SETUP_FAILED);
}

bool changes_start(struct changes *changes, const struct plan *plan, struct session_call *call,
                   struct error *error)
{
    /* The first command makes the draft. Until then there is none, and so no change. */
    string_list drafts = {0};
    if (store_names(plan, call->result.arena, &drafts, error) &&
        !list_has(&drafts, plan->spec->draft)) {
        verdict_ended(&call->result, plan, 0);
        call->finished = true;
        return true;
    }

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "start the diff");
    scoped_fd ours = ends[0];
    scoped_fd theirs = ends[1];
    scoped_fd err = memfd_create("errors", MFD_CLOEXEC);
    pid_t server = getpid();
    pid_t pid = err < 0 || fcntl(ours, F_SETFL, O_NONBLOCK) < 0 ? -1 : fork();
    if (pid < 0)
        return fail_errno(error, "start the diff");
    if (pid == 0)
        become_diff(call, theirs, err, server);

    *changes = (struct changes){
        .call = call,
        .plan = plan,
        .pid = pid,
        .out = fd_take(&ours),
        .err = fd_take(&err),
        .capture = {call->result.arena, capture_limit(plan->spec)},
        .began = clock_now(),
    };
    return true;
}

static void finish(struct changes *changes)
{
    struct result *result = &changes->call->result;
    int status = SIGKILL;
    fd_close(&changes->out);
    TEMP_FAILURE_RETRY(waitpid(changes->pid, &status, 0));
    verdict_ended(result, changes->plan, status);
    result->duration = clock_now() - changes->began;
    result->out = capture_finish(&changes->capture);

    struct capture errors = {result->arena, changes->capture.limit};
    char bytes[4096];
    for (ssize_t got; (got = pread(changes->err, bytes, sizeof bytes, (off_t)errors.total)) > 0;)
        capture_add(&errors, bytes, (size_t)got);
    result->err = capture_finish(&errors);
    fd_close(&changes->err);
    changes->call->finished = true;
}

void changes_serve(struct changes *changes)
{
    char bytes[64 * 1024];
    ssize_t got = read(changes->out, bytes, sizeof bytes);
    if (got > 0)
        capture_add(&changes->capture, bytes, (size_t)got);
    else if (got == 0 || errno != EAGAIN)
        finish(changes);
}

void changes_cancel(struct changes *changes, int signal)
{
    kill(changes->pid, SIGKILL);
    finish(changes);
    verdict_cancelled(&changes->call->result, signal);
}
