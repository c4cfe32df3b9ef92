#include "spec/result.h"

#include <signal.h>

#include "base/text.h"

void result_block(struct result *result, enum wall wall, const char *detail, const char *allow_with)
{
    each (known, &result->blocked)
        if (known->wall == wall && same(known->detail, detail))
            return;
    if (result->blocked.count == MAX_BLOCKED) {
        result_note(result, "The command hit more walls than the %d that are listed.", MAX_BLOCKED);
        return;
    }
    *list_push(result->arena, &result->blocked) = (struct blocked){
        .wall = wall,
        .detail = arena_strdup(result->arena, detail),
        .allow_with = allow_with ? arena_strdup(result->arena, allow_with) : NULL,
    };
}

void result_note(struct result *result, const char *format, ...)
{
    scoped_arena scratch = {0};
    va_list arguments;
    va_start(arguments, format);
    const char *note = arena_vprintf(&scratch, format, arguments);
    va_end(arguments);

    if (result->notes.count >= MAX_NOTES)
        note = "There were more notes than these.";
    if (!list_has(&result->notes, note))
        *list_push(result->arena, &result->notes) = arena_strdup(result->arena, note);
}

void result_remember(struct result *result, string_list *list, size_t limit, const char *text)
{
    if (list_has(list, text))
        return;
    if (list->count < limit)
        *list_push(result->arena, list) = arena_strdup(result->arena, text);
    else
        result_note(result, "The command tried more hosts than are recorded.");
}

void result_use_key(struct result *result, const char *use)
{
    if (result->key_uses.count < MAX_KEY_USES)
        *list_push(result->arena, &result->key_uses) = arena_strdup(result->arena, use);
    else
        result_note(result, "The log has only the first %d uses of keys.", MAX_KEY_USES);
}

void result_add_key_uses(struct result *result, const struct result *from)
{
    each (use, &from->key_uses)
        result_use_key(result, *use);
}

void result_add_notes(struct result *result, const string_list *notes)
{
    each (note, notes)
        result_note(result, "%s", *note);
}

void result_lose(struct result *result, const char *what, int code)
{
    result_note(result, "%s: %s.", what, strerror(code));
    result->lost_output = true;
    if (result->exit_code == 0) {
        result->exit_code = 1;
        result->message = arena_printf(result->arena, "%s: %s.", what, strerror(code));
    }
}

void result_fail(struct result *result, const struct error *error)
{
    result->status = STATUS_SETUP_FAILED;
    result->exit_code = EXIT_SETUP_FAILED;
    result->signal = 0;
    result->message = arena_strdup(result->arena, error->text);
}

const char *status_name(enum status status)
{
    static const char *const names[] = {
        [STATUS_SETUP_FAILED] = "setup_failed",   [STATUS_EXITED] = "exited",
        [STATUS_SIGNALED] = "signaled",           [STATUS_TIMEOUT] = "timeout",
        [STATUS_OUT_OF_MEMORY] = "out_of_memory", [STATUS_CANCELLED] = "cancelled",
        [STATUS_NOT_STARTED] = "not_started",
    };
    return names[status];
}

const char *wall_name(enum wall wall)
{
    static const char *const names[] = {
        [WALL_MEMORY] = "memory",   [WALL_PIDS] = "pids", [WALL_NETWORK] = "network",
        [WALL_SYSCALL] = "syscall", [WALL_DISK] = "disk", [WALL_PATH] = "path",
    };
    return names[wall];
}

const char *limit_name(enum limit limit)
{
    static const char *const names[LIMIT_COUNT] = {
        [LIMIT_MEMORY] = "memory",
        [LIMIT_PIDS] = "pids",
        [LIMIT_CPUS] = "cpus",
    };
    return names[limit];
}

const char *mechanism_name(enum mechanism mechanism)
{
    static const char *const names[] = {
        [BY_NOTHING] = NULL,    [BY_CGROUP2] = "cgroup2",   [BY_CGROUP1] = "cgroup1",
        [BY_RLIMIT] = "rlimit", [BY_AFFINITY] = "affinity", [BY_WATCH] = "watch",
    };
    return names[mechanism];
}

const char *signal_name(struct arena *arena, int signal)
{
    const char *name = sigabbrev_np(signal);
    return name ? arena_printf(arena, "SIG%s", name)
                : arena_printf(arena, "SIGRTMIN%+d", signal - SIGRTMIN);
}
