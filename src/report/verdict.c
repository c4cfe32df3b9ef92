#include "report/verdict.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "base/path.h"
#include "base/text.h"
#include "report/hints/hints.h"
#include "spec/units.h"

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

static void judge_wait_status(struct result *result, int status, uint64_t file_size)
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
    if (signal == SIGXFSZ && file_size)
        block_size(result, WALL_DISK, "--file-size", file_size);
    if (signal == SIGSYS)
        result_note(result, "A system call of a foreign ABI, such as a 32-bit program makes, ends "
                            "a process with SIGSYS.");
}

static void judge_memory(struct result *result, bool was_outer, uint64_t limit)
{
    const char *needed =
        was_outer ? "memory than the host, or the cgroup that hutch was started in, had for it"
        : limit   ? arena_printf(result->arena, "than its %s of memory",
                                 format_size(result->arena, limit))
                  : "memory than the host had for it";
    conclude(result, STATUS_OUT_OF_MEMORY, EXIT_SIGNALED + SIGKILL, SIGKILL,
             "Killed: the command needed more %s.", needed);
    if (limit && was_outer)
        result_block(result, WALL_MEMORY, "a limit outside hutch", NULL);
    else if (limit)
        block_size(result, WALL_MEMORY, "--memory", limit);
}

static void judge_disk(struct result *result, struct disk_usage usage, uint64_t limit)
{
    struct arena *arena = result->arena;
    conclude(result, STATUS_SIGNALED, EXIT_SIGNALED + SIGKILL, SIGKILL, "Killed: the command %s.",
             usage.is_over ? arena_printf(arena, "needed more than its %s of disk space",
                                          format_size(arena, limit))
                           : arena_printf(arena, "was about to fill the disk that holds %s",
                                          text_quote(arena, usage.filled)));
    result->disk_by = BY_WATCH;
    if (usage.is_over)
        block_size(result, WALL_DISK, "--disk", limit);
    else
        result_block(result, WALL_DISK, "the last of the disk's space is kept free", "--disk none");
}

void verdict(struct result *result, const struct ending *ending, const struct limit_values *limits,
             uint64_t timeout_ms)
{
    int signal = ending->cancelled_by;
    if (ending->lost_a_process)
        block_size(result, WALL_MEMORY, "--memory", limits->memory);
    if (ending->out_of_memory ||
        (ending->lost_a_process && ending->wait_status == SIGKILL && !signal && !ending->expired))
        judge_memory(result, ending->outer_memory, limits->memory);
    else if (disk_ends(ending->disk))
        judge_disk(result, ending->disk, limits->disk);
    else if (signal)
        conclude(result, STATUS_CANCELLED, EXIT_SIGNALED + signal, signal,
                 "Cancelled: hutch received %s.", signal_name(result->arena, signal));
    else if (ending->expired)
        conclude(result, STATUS_TIMEOUT, EXIT_TIMEOUT, SIGKILL,
                 "Killed: the command ran longer than its timeout of %s.",
                 format_time(result->arena, timeout_ms));
    else
        judge_wait_status(result, ending->wait_status, limits->file_size);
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

/* Only a shell makes sense of some first words. */
static const char *advice_for_word(const char *program)
{
    size_t name = strcspn(program, "=/ ");
    if (name && program[name] == '=')
        return "; to set a variable, put -e before NAME=VALUE, or run shell text with -c";
    return strpbrk(program, " \t\n|;&<>") ? "; to run shell text, put -c before it" : "";
}

static const char *why_not_found(struct result *result, const struct plan *plan, int root,
                                 const char *program)
{
    struct arena *arena = result->arena;
    if (!*program)
        return "command not found";
    const char *inside = find_program(arena, root, program, plan->cwd, plan_getenv(plan, "PATH"));
    const char *outside =
        find_program(arena, AT_FDCWD, program, plan->caller.cwd, env_get(plan->caller.env, "PATH"));
    if (!inside && plan->image)
        return arena_printf(arena, "command not found in the image %s%s", plan->spec->image_name,
                            advice_for_word(program));
    if (!inside && !outside)
        return arena_printf(arena, "command not found%s", advice_for_word(program));
    const char *reason =
        inside
            ? "it is there, but the interpreter or loader that it names is not inside the sandbox"
            : arena_printf(arena, "it exists outside the sandbox, at %s, but not inside", outside);
    const char *options = outside ? options_for_program(arena, plan, outside) : NULL;
    if (!options)
        return reason;
    result_block(result, WALL_PATH, arena_printf(arena, "%s needs files that are hidden", outside),
                 options);
    return arena_printf(arena, "%s; add %s", reason, options);
}

void verdict_not_started(struct result *result, const struct plan *plan, int root,
                         const char *program, const struct error *error)
{
    int code = error->code;
    bool is_missing = code == ENOENT || code == ENOTDIR;
    int exit_code = is_missing ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
    if (error->kind == ERROR_DIRECTORY)
        conclude(result, STATUS_NOT_STARTED, exit_code, 0, "The command %s.", error->text);
    else
        conclude(result, STATUS_NOT_STARTED, exit_code, 0, "Cannot run %s: %s.",
                 text_quote(result->arena, program),
                 is_missing       ? why_not_found(result, plan, root, program)
                 : code == EACCES ? "it is not executable (permission denied)"
                                  : strerror(code));
}
