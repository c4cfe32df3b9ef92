/* From `hutch start` to a supervisor that stands on its own. */
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "live/live.h"
#include "planner/planner.h"
#include "supervise/signals.h"

/* A sandbox with no workspace is named in the one that it would have had, or else right here. */
static const char *home_of_name(const struct plan *plan, struct arena *arena)
{
    struct plan usual;
    struct error ignored;
    if (plan->workspace && !plan->spec->image_workspace)
        return plan->workspace;
    return plan_locate(&usual, &(struct spec){0}, plan->context, arena, &ignored)
               ? usual.workspace
               : plan->caller.cwd;
}

bool live_listen(struct live *live, struct arena *arena, struct error *error)
{
    const struct plan *plan = live->plan;
    const char *name = live->invocation->live.name;
    if (!control_check_name(name, error))
        return false;
    struct live_address address =
        control_address(arena, plan->context->env, home_of_name(plan, arena), name);
    if ((live->listener = control_listen(&address, error)) < 0)
        return false;
    live->address = address;
    live->started = time(NULL);
    live->idle_since = live->stop_by = NEVER;
    return true;
}

/* Clients, jobs and what they leave behind can need more than the usual 1,024. */
static void raise_limit_on_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* It keeps nothing of its caller's, so that a pipe from `hutch start` ends when that does. */
static _Noreturn void become_supervisor(struct live *live, struct spec *spec, int starter)
{
    struct error error;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    const int kept[] = {starter, live->listener, live->log, spec->image ? spec->image->lock : -1};
    bool is_apart = setsid() >= 0 && dup2(null, 0) == 0 && dup2(null, 1) == 1 &&
                    dup2(null, 2) == 2 && fd_close_others(3, kept, COUNT(kept));
    raise_limit_on_files();
    /* Clients learn the pid of whoever listened last. */
    listen(live->listener, SOMAXCONN);
    /* The limits may have to wait for systemd, which the loop must not. */
    if ((is_apart || fail_errno(&error, "leave the caller's session")) &&
        limits_prepare(&spec->limits, &error) && (live->signals = signals_open(&error)) >= 0) {
        live_serve(live, starter);
        _exit(0);
    }
    control_unlink(&live->address);
    client_refuse(&(struct client){.socket = starter}, "%s", error.text);
    _exit(EXIT_SETUP_FAILED);
}

int live_start(struct invocation *invocation, struct live_address *address, struct arena *arena,
               struct error *error)
{
    /* The plan's own command is the shell, which a job gets if it names none. */
    struct spec *spec = &invocation->spec;
    struct context context = context_here(arena, invocation);
    context.first_job = context.command;
    context.command = (struct command_line){.interactive = true};
    context.own_outputs = (string_list){0};
    context.shows_progress = false;
    context.is_live = true;
    context.live_name = invocation->live.name;

    /* Opened first: a file must exist for the plan to guard it. */
    scoped_fd log =
        spec->log_file ? open_output_file(spec, &context, spec->log_file, O_APPEND, error) : -1;
    if (spec->log_file && log < 0)
        return fail_within(error, "--log"), -1;
    struct plan plan;
    if (!plan_make(&plan, spec, &context, arena, error))
        return -1;
    /* Every job plans anew. A `git init` in a subfolder must not move the workspace there. */
    spec->workspace.path = plan.workspace;

    struct live live = {invocation, &plan, .log = log};
    if (!live_listen(&live, arena, error))
        return -1;
    scoped_fd listener = live.listener;
    *address = live.address;
    int ends[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0
                    ? -1
                    : fork();
    scoped_fd ours = ends[0], theirs = ends[1];
    if (pid == 0) {
        live.supervisor =
            (struct supervisor){spec, &context, .is_lasting = true, .shares_loop = true};
        struct questions questions;
        questions_open(&questions, 0, error);
        questions.can_be_heard = true; /* a person may come while the connection waits */
        if (plan.network && plan.network->asks)
            live.supervisor.questions = &questions;
        become_supervisor(&live, spec, theirs);
    }
    if (pid > 0)
        return fd_take(&ours);
    fail_errno(error, "start the supervisor");
    control_unlink(address);
    return -1;
}
