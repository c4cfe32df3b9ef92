#include "report/verdict.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/credentials.h"
#include "spec/units.h"

enum { EXIT_TIMEOUT = 124, EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALED = 128 };

static void PRINTF_LIKE(5) conclude(struct result *result, enum status status, int exit_code,
                                    int signal, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    result->status = status;
    result->exit_code = exit_code;
    result->signal = signal;
    result->message = arena_vprintf(result->arena, format, arguments);
    va_end(arguments);
}

static void block_size(struct result *result, enum wall wall, const char *flag, uint64_t limit)
{
    struct arena *arena = result->arena;
    result_block(result, wall, arena_printf(arena, "limit %s", format_size(arena, limit)),
                 arena_printf(arena, "%s %s", flag, format_size(arena, 2 * limit)));
}

void verdict_ended(struct result *result, const struct plan *plan, int status)
{
    if (WIFEXITED(status)) {
        conclude(result, STATUS_EXITED, WEXITSTATUS(status), 0, "The command exited with code %d.",
                 WEXITSTATUS(status));
        return;
    }
    int signal = WTERMSIG(status);
    conclude(result, STATUS_SIGNALED, EXIT_SIGNALED + signal, signal,
             "The command was killed by %s (%s).", signal_name(result->arena, signal),
             strsignal(signal));
    if (signal == SIGXFSZ && plan->limits.file_size)
        block_size(result, WALL_DISK, "--file-size", plan->limits.file_size);
    if (signal == SIGSYS)
        result_note(result, "A system call of a foreign ABI, such as a 32-bit program makes, ends "
                            "a process with SIGSYS.");
}

void verdict_timeout(struct result *result, uint64_t timeout_ms)
{
    conclude(result, STATUS_TIMEOUT, EXIT_TIMEOUT, SIGKILL,
             "Killed: the command ran longer than its timeout of %s.",
             format_time(result->arena, timeout_ms));
}

void verdict_out_of_memory(struct result *result, const struct plan *plan)
{
    uint64_t limit = plan->limits.memory;
    if (!limit) {
        conclude(result, STATUS_OUT_OF_MEMORY, EXIT_SIGNALED + SIGKILL, SIGKILL,
                 "Killed: the command needed more memory than the host had for it.");
        return;
    }
    conclude(result, STATUS_OUT_OF_MEMORY, EXIT_SIGNALED + SIGKILL, SIGKILL,
             "Killed: the command needed more than its %s of memory.",
             format_size(result->arena, limit));
    block_size(result, WALL_MEMORY, "--memory", limit);
}

void verdict_outer_memory(struct result *result)
{
    result->message = "Killed: the command needed more memory than the host, or the cgroup that "
                      "hutch was started in, had for it.";
    each (blocked, &result->blocked)
        if (blocked->wall == WALL_MEMORY)
            *blocked = (struct blocked){.wall = WALL_MEMORY, .detail = "a limit outside hutch"};
}

void verdict_cancelled(struct result *result, int signal)
{
    conclude(result, STATUS_CANCELLED, EXIT_SIGNALED + signal, signal,
             "Cancelled: hutch received %s.", signal_name(result->arena, signal));
}

/* Where the program is, as seen from `root`, or NULL. */
static const char *find_program(struct arena *arena, int root, const char *program, const char *cwd,
                                const char *search_path)
{
    string_list folders =
        text_split(arena, strchr(program, '/') || !search_path ? "." : search_path, ":");
    each (folder, &folders) {
        const char *path = path_join(arena, path_join(arena, cwd, *folder), program);
        scoped_fd found =
            sys_openat2(root, path, O_PATH, 0, root == AT_FDCWD ? 0 : RESOLVE_IN_ROOT);
        if (found >= 0)
            return path_clean(arena, path);
    }
    return NULL;
}

static const char *why_not_found(struct arena *arena, const struct box *box, const char *program)
{
    const struct plan *plan = &box->plan;
    if (*program &&
        find_program(arena, box->sandbox.root, program, plan->cwd, plan_getenv(plan, "PATH")))
        return "it is there, but the interpreter or loader that it names is not inside the sandbox";

    const char *outside =
        *program ? find_program(arena, AT_FDCWD, program, plan->caller.cwd, getenv("PATH")) : NULL;
    if (!outside)
        return "command not found";
    const char *reason =
        arena_printf(arena, "it exists outside the sandbox, at %s, but not inside", outside);
    if (is_credential(arena, &plan->caller, outside))
        return reason;

    /* For a lone file in the home, showing its folder would show everything. */
    const char *folder = path_parent(arena, outside);
    const char *shown = path_within(plan->caller.home, folder) ? outside : folder;
    return arena_printf(arena, "%s; add --ro %s", reason, text_quote(arena, shown));
}

void verdict_not_started(struct result *result, const struct box *box, const char *program,
                         int code)
{
    bool is_missing = code == ENOENT || code == ENOTDIR;
    conclude(result, STATUS_NOT_STARTED, is_missing ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE, 0,
             "Cannot run %s: %s.", text_quote(result->arena, program),
             is_missing       ? why_not_found(result->arena, box, program)
             : code == EACCES ? "it is not executable (permission denied)"
                              : strerror(code));
}
