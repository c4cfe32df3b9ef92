/* hutch ps */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/live/client.h"
#include "report/report.h"
#include "spec/units.h"

static const char *text_in(struct arena *arena, const json_t *object, const char *key)
{
    return text_escape(arena, json_string_value(json_object_get(object, key)) ?: "");
}

static json_int_t number_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static const char *age_of(struct arena *arena, const json_t *object)
{
    json_int_t seconds = number_in(object, "seconds");
    return seconds < 120    ? arena_printf(arena, "%llds", seconds)
           : seconds < 7200 ? arena_printf(arena, "%lldm", seconds / 60)
                            : arena_printf(arena, "%lldh", seconds / 3600);
}

static void print_job(struct arena *arena, const json_t *job)
{
    enum { WIDEST = 100 };
    struct buffer command = {.arena = arena};
    size_t i;
    const json_t *word;
    json_array_foreach(json_object_get(job, "command"), i, word) if (command.size < WIDEST)
        buffer_printf(
            &command, " %s",
            text_quote(arena, arena_printf(arena, "%.*s", WIDEST, json_string_value(word) ?: "")));
    const char *status = text_in(arena, job, "status");
    if (same(status, "exited"))
        status = arena_printf(arena, "exited %lld", number_in(job, "exit_code"));
    printf("  job %-4lld %-13s %4s %s\n", number_in(job, "job"), status, age_of(arena, job),
           buffer_text(&command));
}

static void print_sandbox(struct arena *arena, const json_t *status)
{
    size_t i;
    const json_t *item;
    printf("%s  up %s  %s", text_in(arena, status, "name"), age_of(arena, status),
           text_in(arena, status, "workspace"));
    if (*text_in(arena, status, "draft"))
        printf("  draft %s", text_in(arena, status, "draft"));
    json_array_foreach(json_object_get(status, "ports"), i, item)
        printf("  port %lld:%lld", number_in(item, "host"), number_in(item, "inside"));
    putchar('\n');
    json_array_foreach(json_object_get(status, "questions"), i, item)
        printf("  waits for hutch ask %s: %s\n", text_in(arena, status, "name"),
               text_escape(arena, json_string_value(item) ?: ""));
    json_array_foreach(json_object_get(status, "jobs"), i, item) print_job(arena, item);
}

/* A socket's name has a digest, a dash, and the sandbox's name. */
static int by_name(const void *left, const void *right)
{
    const char *one = *(const char *const *)left, *other = *(const char *const *)right;
    return strcmp(strchrnul(one, '-'), strchrnul(other, '-')) ?: strcmp(one, other);
}

/* Those that exec would find from here, or all of them. One that was killed has no listener. */
static json_t *list_sandboxes(const struct invocation *invocation, struct arena *arena,
                              bool *is_whole)
{
    const char *named = invocation->spec.workspace.path, *here = real_path(arena, named ?: ".");
    struct live_address address = {.folder = control_folder(arena, invocation->env)};
    string_list files = {0};
    /* A status is JSON, so its path has been repaired in this way. */
    struct buffer repaired = {arena};
    if (here)
        buffer_add_utf8(&repaired, here, strlen(here));
    here = repaired.bytes;
    if (!(*is_whole = list_directory(arena, AT_FDCWD, address.folder, &files) || errno == ENOENT))
        say("cannot list %s: %s", address.folder, strerror(errno));
    if (files.count)
        qsort(files.items, files.count, sizeof *files.items, by_name);

    json_t *list = json_array();
    each (file, &files) {
        struct error error;
        address.file = *file;
        address.name = *strchrnul(*file, '-') ? strchr(*file, '-') + 1 : *file;
        scoped_fd socket = control_connect(&address);
        if (socket < 0 && errno == ECONNREFUSED)
            control_remove_stale(&address);
        json_t *status = socket < 0 ? NULL : ask_status(socket, &address, arena, &error);
        const char *workspace = json_string_value(json_object_get(status, "workspace"));
        if (socket >= 0 && !status && error.code != EPIPE) {
            say("%s: %s", address.name, error.text);
            *is_whole = false;
        }
        if (workspace && (invocation->live.all ||
                          (here && (named ? same(here, workspace) : path_within(here, workspace)))))
            json_array_append(list, status);
        json_decref(status);
    }
    return list;
}

int command_ps(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    struct error error;
    if (fault || invocation->command.words.count)
        return fail(&error, "hutch ps takes only options"), refuse_with(fault ?: &error);

    bool is_whole;
    json_t *list = list_sandboxes(invocation, arena, &is_whole);
    if (invocation->json)
        return !json_write_line(STDOUT_FILENO, list) || !is_whole;
    size_t i;
    const json_t *status;
    json_array_foreach(list, i, status) print_sandbox(arena, status);
    if (!json_array_size(list) && is_whole && !invocation->quiet)
        say("No sandbox is running%s.",
            invocation->live.all ? "" : " here; --all lists the others");
    json_decref(list);
    return fflush(stdout) != 0 || !is_whole;
}
