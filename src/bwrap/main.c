/* hutch-bwrap: runs bubblewrap's command line on hutch's engine, and ends as bubblewrap would. */
#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "bwrap/flags.h"
#include "spec/units.h"
#include "supervise/signals.h"
#include "supervise/supervisor.h"

struct run {
    struct line *line;
    struct supervisor supervisor;
    struct job job;
    pid_t pid; /* of init; 0 until it is started, and once the caller has been told */
    int signals;
    struct pollfd signal_event, block_event;
};

static void start(struct run *run)
{
    struct line *line = run->line;
    run->supervisor.given = &line->plan;
    run->supervisor.is_held = line->info_fd >= 0 || line->status_fd >= 0 || line->block_fd >= 0 ||
                              line->sync_fd >= 0 || line->lock_files.count;
    run->supervisor.withheld_fd = line->info_fd;
    run->job = (struct job){
        .streams = {{ROUTE_DIRECT, 0}, {ROUTE_DIRECT, 1}, {ROUTE_DIRECT, 2}},
        .timeout_ms = line->plan.limits.timeout_ms,
        .result.arena = line->arena,
    };
    supervisor_add(&run->supervisor, &run->job);
    run->pid = run->supervisor.box.sandbox.pid;

    const struct error *error = run->job.ending.error;
    if (error && error->kind == ERROR_FIRST_NAMESPACES && line->user_namespace_is_optional) {
        line->user_namespace_is_optional = false;
        line->plan.loosened.shared_namespaces |= CLONE_NEWUSER;
        start(run);
    }
}

/* The JSON of --info-fd and --json-status-fd is laid out as bubblewrap lays it out. */
static string_list describe(const struct line *line, pid_t pid)
{
    static const struct {
        const char *name;
        int flag;
    } kinds[] = {
        {"cgroup", CLONE_NEWCGROUP}, {"ipc", CLONE_NEWIPC}, {"mnt", CLONE_NEWNS},
        {"net", CLONE_NEWNET},       {"pid", CLONE_NEWPID}, {"uts", CLONE_NEWUTS},
    };
    struct arena *arena = line->arena;
    string_list members = {0};
    *list_push(arena, &members) = arena_printf(arena, "\"child-pid\": %d", pid);
    for (size_t i = 0; i < COUNT(kinds); i++) {
        struct stat namespace;
        if (!(line->plan.loosened.shared_namespaces & kinds[i].flag) &&
            stat(arena_printf(arena, "/proc/%d/ns/%s", pid, kinds[i].name), &namespace) == 0)
            *list_push(arena, &members) = arena_printf(arena, "\"%s-namespace\": %ju",
                                                       kinds[i].name, (uintmax_t) namespace.st_ino);
    }
    return members;
}

static bool send_text(int fd, const char *text)
{
    return fd < 0 || write_all(fd, text, strlen(text));
}

static bool send_info(struct line *line, pid_t pid, struct error *error)
{
    if (line->info_fd < 0 && line->status_fd < 0)
        return true;
    struct arena *arena = line->arena;
    string_list members = describe(line, pid);
    scoped_fd info = fd_take(&line->info_fd);
    if (!send_text(info,
                   arena_printf(arena, "{\n    %s\n}\n", text_join(arena, &members, ",\n    "))))
        return fail(error, "Write to info_fd: %s", strerror(errno));
    if (!send_text(line->status_fd,
                   arena_printf(arena, "{ %s }\n", text_join(arena, &members, ", "))))
        return fail(error, "Write to json_status_fd: %s", strerror(errno));
    return true;
}

/* The caller learns the pid once the sandbox stands or has failed, and before the command runs. */
static bool tell_caller(struct run *run, struct error *error)
{
    if (!run->pid || run->job.state == JOB_WAITING)
        return true;
    if (!send_info(run->line, run->pid, error))
        return false;
    run->pid = 0;
    const struct box *box = &run->supervisor.box;
    if (box->state == BOX_STANDING &&
        !hold_locks(run->line, box->sandbox.root, box->sandbox.pidfd, error))
        return false;
    if (run->supervisor.is_held && run->line->block_fd < 0)
        supervisor_ask(&run->supervisor, &run->job, REQUEST_RELEASE, 0);
    return true;
}

static void unblock(struct run *run)
{
    char byte;
    if (read(run->line->block_fd, &byte, 1) < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    fd_close(&run->line->block_fd);
    supervisor_ask(&run->supervisor, &run->job, REQUEST_RELEASE, 0);
}

static bool take_turn(struct run *run, struct loop *loop, struct error *error)
{
    supervisor_watch(&run->supervisor, loop);
    loop_watch(loop, &run->signal_event, run->signals, POLLIN);
    loop_watch(loop, &run->block_event, run->pid ? -1 : run->line->block_fd, POLLIN);
    if (!loop_wait(loop, error))
        return false;

    supervisor_serve(&run->supervisor);
    if (loop_take(&run->block_event))
        unblock(run);
    int signal = loop_take(&run->signal_event) ? signals_next(run->signals, NULL) : 0;
    if (signal)
        supervisor_close(&run->supervisor, signal, &run->job.result);
    return tell_caller(run, error);
}

/* The sandbox is then made from inside them. Joining a user namespace gives every capability there.
 */
static bool join_namespaces(struct line *line, struct error *error)
{
    struct identity *id = &line->plan.identity;
    if (line->user_namespace >= 0) {
        if (setns(line->user_namespace, CLONE_NEWUSER) < 0)
            return fail(error, "Joining the specified user namespace failed: %s", strerror(errno));
        if (id->gid != id->host_gid && setgid(id->gid) < 0)
            return fail(error, "unable to switch to gid %u: %s", id->gid, strerror(errno));
        if (id->uid != id->host_uid && setuid(id->uid) < 0)
            return fail(error, "unable to switch to uid %u: %s", id->uid, strerror(errno));
    }
    return line->pid_namespace < 0 || setns(line->pid_namespace, CLONE_NEWPID) == 0 ||
           fail(error, "Setting pidns failed: %s", strerror(errno));
}

static bool supervise(struct run *run, struct error *error)
{
    struct line *line = run->line;
    if (!join_namespaces(line, error))
        return false;
    if (line->die_with_parent && prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_errno(error, "tie the sandbox to its caller");
    /* If the caller ignores it, the kernel throws exit statuses away. */
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR)
        return fail_errno(error, "reset SIGCHLD");
    start(run);

    /*
     * Like bubblewrap, this process passes no signal on, and simply dies of them. But with limits
     * it has a cgroup to remove first. They are blocked only now, since the command inherits the
     * mask.
     */
    if (line_is_limited(line) && (run->signals = signals_open_fatal(error)) < 0)
        return false;
    descriptors_let_go(line->arena);
    struct loop loop = LOOP(line->arena);
    while (run->job.state != JOB_FINISHED)
        if (!take_turn(run, &loop, error))
            return false;
    const struct ending *ending = &run->job.ending;
    return !ending->error || message_reword(line, ending->error, ending->failed_mount, error);
}

/* The tool that wrote the line knows nothing of these limits, so the message names the variable. */
static const char *describe_limit(const struct line *line, const struct job *job)
{
    const struct limit_values *limits = &line->plan.limits;
    struct arena *arena = line->arena;
    if (job->result.status == STATUS_OUT_OF_MEMORY && (job->ending.outer_memory || !limits->memory))
        return job->result.message;
    if (job->result.status == STATUS_OUT_OF_MEMORY)
        return arena_printf(arena, "Killed: the command needed more than HUTCH_MEMORY=%s",
                            format_size(arena, limits->memory));
    if (job->result.status == STATUS_TIMEOUT)
        return arena_printf(arena, "Killed: the command ran longer than HUTCH_TIMEOUT=%s",
                            format_time(arena, limits->timeout_ms));
    if (job->result.exit_code != 0 && job->ending.fork_refused)
        return arena_printf(arena, "The command wanted more processes than HUTCH_PIDS=%ju",
                            (uintmax_t)limits->pids);
    return NULL;
}

/* Gives the exit code, unless it dies of a signal that it has received. */
static int line_run(struct line *line)
{
    struct run *run = arena_alloc(line->arena, sizeof *run);
    run->line = line;
    run->signals = -1;
    struct error error;
    if (!supervise(run, &error)) {
        supervisor_close(&run->supervisor, 0, &run->job.result);
        message_print(line, LOG_ERR, error.text);
        return EXIT_FAILURE;
    }

    const char *limit = describe_limit(line, &run->job);
    if (limit)
        message_print(line, LOG_ERR, limit);
    if (run->job.ending.cancelled_by)
        die_of(run->job.ending.cancelled_by);
    send_text(line->status_fd,
              arena_printf(line->arena, "{ \"exit-code\": %d }\n", run->job.result.exit_code));
    return run->job.result.exit_code;
}

/* Programs read the first two words to learn which flags they may use. */
#define VERSION_LINE "bubblewrap 0.12.0 (hutch-bwrap " HUTCH_VERSION ")\n"

int main(int argc, char **argv)
{
    scoped_arena arena = {0};
    struct error error;
    struct line line;
    if (!line_read(&line, &arena, argv + (argc > 0), environ, &error)) {
        message_print(&line, LOG_ERR, error.text);
        return EXIT_FAILURE;
    }

    switch (line.action) {
    case LINE_HELP:
        return send_text(STDOUT_FILENO, line_help(&arena)) ? EXIT_SUCCESS : EXIT_FAILURE;
    case LINE_VERSION:
        return send_text(STDOUT_FILENO, VERSION_LINE) ? EXIT_SUCCESS : EXIT_FAILURE;
    case LINE_USAGE:
        send_text(STDERR_FILENO, line_help(&arena));
        return EXIT_FAILURE;
    case LINE_RUN:
        break;
    }
    each (warning, &line.warnings)
        message_print(&line, LOG_WARNING, *warning);
    return line_run(&line);
}
