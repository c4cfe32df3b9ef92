#include "report/report.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "proxy/keys/grant.h"
#include "report/mask.h"
#include "spec/units.h"

enum { JSON_STYLE = JSON_REAL_PRECISION(12) };

json_t *json_bytes(const char *bytes, size_t size)
{
    json_t *valid = json_stringn(size ? bytes : "", size);
    if (valid)
        return valid;
    scoped_arena arena = {0};
    struct buffer repaired = {.arena = &arena};
    buffer_add_utf8(&repaired, bytes, size);
    return json_stringn(repaired.bytes, repaired.size);
}

json_t *json_text(const char *text)
{
    return text ? json_bytes(text, strlen(text)) : json_null();
}

json_t *json_texts(const string_list *texts)
{
    json_t *array = json_array();
    each (text, texts)
        json_array_append_new(array, json_text(*text));
    return array;
}

/* jansson hands over a few bytes at a time. They are written whenever there are `most` of them. */
struct line_writer {
    int fd;
    size_t most;
    struct buffer line;
};

static int add_to_line(const char *bytes, size_t size, void *argument)
{
    struct line_writer *writer = argument;
    struct buffer *line = &writer->line;
    if (line->size + size <= writer->most) {
        buffer_add(line, bytes, size);
        return 0;
    }
    bool written = write_all(writer->fd, line->bytes, line->size);
    line->size = 0;
    return written && write_all(writer->fd, bytes, size) ? 0 : -1;
}

static bool write_line(int fd, json_t *value, size_t most)
{
    scoped_arena arena = {0};
    struct line_writer writer = {fd, most, {&arena}};
    errno = ENOMEM;
    bool written = value && json_dump_callback(value, add_to_line, &writer, JSON_STYLE) == 0 &&
                   add_to_line("\n", 1, &writer) == 0 &&
                   write_all(fd, writer.line.bytes, writer.line.size);
    json_decref(value);
    return written;
}

bool json_write_line(int fd, json_t *value)
{
    return write_line(fd, value, 32 * KIB);
}

static json_t *json_seconds(double seconds)
{
    return json_real((double)(int64_t)(seconds * 1e6) / 1e6);
}

static json_t *json_blocked(const struct result *result)
{
    json_t *array = json_array();
    each (blocked, &result->blocked)
        json_array_append_new(array, json_pack("{s:s, s:o, s:o}", "wall", wall_name(blocked->wall),
                                               "detail", json_text(blocked->detail), "allow_with",
                                               json_text(blocked->allow_with)));
    return array;
}

json_t *json_ports(const struct port_pair *ports, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            array, json_pack("{s:i, s:i}", "host", ports[i].host, "inside", ports[i].inside));
    return array;
}

json_t *report_json(const struct result *result)
{
    json_t *limits_by = json_object();
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        json_object_set_new(limits_by, limit_name(limit),
                            json_text(mechanism_name(result->limits_by[limit])));
    if (result->disk_by)
        json_object_set_new(limits_by, "disk", json_text(mechanism_name(result->disk_by)));

    /* clang-format off */
    json_t *json = json_pack("{s:s, s:i, s:s?, s:b, s:o, s:o, s:o, s:o, s:I, s:I, s:b, s:{s:o, s:I}, s:o, s:o, s:o}",
        "status", status_name(result->status),
        "exit_code", result->exit_code,
        "signal", result->signal ? signal_name(result->arena, result->signal) : NULL,
        "timed_out", result->status == STATUS_TIMEOUT,
        "seconds", json_seconds((double)result->duration / SECOND),
        "message", json_text(result->message),
        "stdout", json_bytes(result->out.bytes, result->out.size),
        "stderr", json_bytes(result->err.bytes, result->err.size),
        "stdout_bytes", (json_int_t)result->out.written,
        "stderr_bytes", (json_int_t)result->err.written,
        "truncated", result->out.truncated || result->err.truncated,
        "usage",
            "cpu_seconds", json_seconds(result->cpu_seconds),
            "peak_memory_bytes", (json_int_t)result->peak_memory,
        "limits_by", limits_by,
        "blocked", json_blocked(result),
        "notes", json_texts(&result->notes));
    /* clang-format on */
    json_object_set_new(json, "runtime", json_string(result->under_runsc ? "runsc" : "native"));
    if (result->ports.count)
        json_object_set_new(json, "ports", json_ports(result->ports.items, result->ports.count));
    return result->spec ? mask_keys_in_json(result->spec, json) : json;
}

/* Of a variable only the name is logged, and so of a key that was given in its name's place. */
static size_t logged_size(const struct setting *setting)
{
    const char *name = setting->name, *value = setting->value;
    if (is_one_of(name, "credential credential-try") && value[strcspn(value, "=@")] == '=')
        return strcspn(value, "=");
    if (same(name, "credential-from") &&
        !is_one_of(strchrnul(value, '='), "=env:* =file:* =command:*"))
        return strcspn(value, "=");
    return same(name, "env") ? strcspn(value, "=") : strlen(value);
}

static bool is_key_and_no_variable(struct span name)
{
    scoped_arena arena = {0};
    return looks_like_key(name) && !env_get(environ, arena_strndup(&arena, name.bytes, name.size));
}

/* As after --credential $KEY@HOST, where no variable's name leads to the key for masking it. */
static bool has_key_for_name(const struct setting *setting)
{
    if (!is_one_of(setting->name, "credential credential-try credential-from"))
        return false;
    struct span rest = span_of(setting->value), name = span_take_until(&rest, "=@");
    return is_key_and_no_variable(name) ||
           (span_skip(&rest, "=env:") && is_key_and_no_variable(rest));
}

/* Each option that was set, with its values in order. */
static json_t *json_policy(const struct spec *spec, const char *workspace, bool has_command)
{
    json_t *options = json_object();
    each (setting, &spec->settings) {
        if (!json_object_get(options, setting->name))
            json_object_set_new(options, setting->name, json_array());
        json_array_append_new(json_object_get(options, setting->name),
                              has_key_for_name(setting)
                                  ? json_string("(withheld)")
                                  : json_bytes(setting->value, logged_size(setting)));
    }
    /* Without a plan there are no words for -c, and only its option says what was to run. */
    if (has_command)
        json_object_del(options, "command");
    return json_pack("{s:o, s:o, s:o}", "workspace", json_text(workspace), "profiles",
                     json_texts(&spec->profiles), "options", options);
}

/* What a caller would have put a key in, for a run that may not have got as far as checking. */
static void withhold_texts(json_t *entry)
{
    json_t *options = json_object_get(json_object_get(entry, "policy"), "options");
    json_t *lists[] = {json_object_get(entry, "command"), json_object_get(options, "command"),
                       json_object_get(options, "file")};
    for (size_t list = 0; list < COUNT(lists); list++)
        for (size_t i = 0; i < json_array_size(lists[list]); i++)
            json_string_set(json_array_get(lists[list], i), "(withheld)");
}

static json_t *json_key_uses(const struct result *result)
{
    static const char *const fields[] = {"time", "name", "method", "host", "path"};
    json_t *uses = json_array();
    each (line, &result->key_uses) {
        scoped_arena scratch = {0};
        string_list words = text_split(&scratch, *line, " ");
        json_t *use = json_object();
        for (size_t i = 0; i < COUNT(fields) && i < words.count; i++)
            json_object_set_new(use, fields[i], json_text(words.items[i]));
        json_array_append_new(uses, use);
    }
    return uses;
}

bool report_log(int fd, const struct spec *spec, const char *workspace, const char *cwd,
                const string_list *command, const struct result *result)
{
    char began[sizeof "2000-01-01T00:00:00Z"];
    time_t moment = time(NULL) - result->duration / SECOND;
    struct tm parts;
    strftime(began, sizeof began, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&moment, &parts));

    /* The output is left out: it can be large, and may hold the values of variables. */
    json_t *outcome = report_json(result);
    json_object_del(outcome, "stdout");
    json_object_del(outcome, "stderr");
    json_t *entry = json_pack("{s:s, s:o, s:o, s:o, s:o, s:{s:o, s:o}}", "time", began, "command",
                              json_texts(command), "cwd", json_text(cwd), "policy",
                              json_policy(spec, workspace, command->count), "result", outcome,
                              "hosts", "reached", json_texts(&result->hosts_reached), "refused",
                              json_texts(&result->hosts_refused));
    if (result->key_uses.count)
        json_object_set_new(entry, "credentials", json_key_uses(result));
    if (result->status == STATUS_SETUP_FAILED && has_key_from_command(spec))
        withhold_texts(entry);

    /* In one write, so that runs which share a log do not mix their lines. */
    return write_line(fd, mask_keys_in_json(spec, entry), SIZE_MAX);
}

/* After a run that had to be ended, hutch does not wait long for room on standard error. */
static bool can_speak(const struct result *result)
{
    enum { PATIENCE_MS = 200 };
    return (result->status == STATUS_EXITED && !result->reader_stalled) ||
           poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, PATIENCE_MS) == 1;
}

const char *report_blocked(struct arena *arena, const struct blocked *blocked)
{
    return arena_printf(arena, "blocked (%s): %s%s%s", wall_name(blocked->wall), blocked->detail,
                        blocked->allow_with ? "; allow it with " : "", blocked->allow_with ?: "");
}

/*
 * Output can reach a terminal by way of a pipe too, where hutch does not filter it. So this ends a
 * control string, resets the style and the character set, and erases what lies ahead.
 */
static void make_room_to_speak(const struct result *result)
{
    static const char reset[] = "\033\\\033\\\033[m\033(B\017\033[J";
    if (result->ends_in_a_line)
        write_all(STDERR_FILENO, "\n", 1);
    if (isatty(STDERR_FILENO) && !same(getenv("TERM") ?: "dumb", "dumb"))
        write_all(STDERR_FILENO, reset, strlen(reset));
}

void report_print(const struct invocation *invocation, const struct result *result)
{
    bool never_ran = result->status == STATUS_SETUP_FAILED || result->status == STATUS_NOT_STARTED;
    /* A shell says nothing of SIGPIPE either: it is how `yes | head` ends. */
    bool is_ordinary = result->status == STATUS_EXITED ||
                       (result->status == STATUS_SIGNALED && result->signal == SIGPIPE);
    if ((invocation->quiet && !never_ran && !result->lost_output) || !can_speak(result))
        return;

    struct arena *arena = result->arena;
    string_list lines = {0};
    if (result->is_imitated)
        *list_push(arena, &lines) = "The command printed a line that looks like one of hutch's. "
                                    "hutch's own last words start here.";
    if (!is_ordinary)
        *list_push(arena, &lines) = result->message;
    for (size_t i = result->blocked_said; i < result->blocked.count; i++) {
        const struct blocked *blocked = &result->blocked.items[i];
        if (result->status == STATUS_NOT_STARTED && blocked->wall == WALL_PATH)
            continue; /* the message has said it */
        *list_push(arena, &lines) = report_blocked(arena, blocked);
    }
    for (size_t i = result->notes_said; i < result->notes.count; i++)
        *list_push(arena, &lines) = result->notes.items[i];

    if (lines.count && !never_ran)
        make_room_to_speak(result);
    each (line, &lines)
        say("%s", mask_keys(arena, &invocation->spec, *line));
}
