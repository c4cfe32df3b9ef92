/*
 * .hutch.conf and hutch trust. The store keeps the very text that was trusted, which serves as a
 * digest that nobody can collide with, and shows what has changed since.
 */
#include "cli/project.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "cli/image/image.h"
#include "control/control.h"
#include "planner/planner.h"
#include "spec/flags.h"
#include "spec/typed.h"
#include "store/store.h"

struct project {
    const char *folder, *path;
    const char *record; /* in the store; NULL if the workspace has no such file */
    const char *text;   /* NULL if it cannot be read */
    const char *trusted;
};

/* If it finds no text, the error says why, unless the file is simply not there. */
static void read_project(struct project *project, const struct invocation *invocation,
                         struct arena *arena, struct error *error)
{
    struct context context = context_here(arena, invocation);
    struct plan plan;
    *project = (struct project){0};
    if (!plan_locate(&plan, &invocation->spec, &context, arena, error))
        return;
    if (!plan.workspace) {
        fail(error, "a .hutch.conf belongs to a workspace; name it with --workspace DIR");
        return;
    }

    struct stamp stamp;
    project->folder = plan.workspace;
    project->path = path_join(arena, plan.workspace, ".hutch.conf");
    const char *bytes = read_stamped(arena, project->path, MAX_TYPED_SIZE, &stamp);
    if (!bytes && errno == ENOENT && !invocation->revoke)
        return;
    if (bytes)
        project->text = typed_text(arena, project->path, bytes, stamp.size, error);
    else if (errno == ELOOP || errno == EINVAL || errno == EISDIR || errno == EFBIG)
        fail(error, "%s is not a plain file of at most %d bytes", project->path, MAX_TYPED_SIZE);
    else
        fail_errno(error, "read %s", project->path);
    project->record = store_path(&plan, arena, "trusted.conf");
    project->trusted = read_stamped(arena, project->record, MAX_TYPED_SIZE, NULL);
}

static void note_ignored(struct invocation *invocation, struct arena *arena,
                         const struct command *command, const struct project *project,
                         const struct error *why_not)
{
    const char *note = *list_push(arena, &invocation->spec.notes) =
        !project->text
            ? arena_printf(arena, "The project's settings are ignored: %s.", why_not->text)
            : arena_printf(arena,
                           "%s is ignored, because %s. To read it and use it, run `hutch trust` in "
                           "its folder, outside any sandbox.",
                           project->path,
                           project->trusted ? "it has changed since you trusted it"
                                            : "you have not trusted it");
    /* Walls that the caller counts on are gone, so only a result may take the warning's place. */
    if (project->trusted && invocation->quiet && !invocation->json &&
        !invocation->spec.result_file &&
        command->audience & (FOR_RUN | FOR_SHELL | FOR_START | FOR_MCP))
        say("%s", note);
}

/* The options say which folder is the workspace, and its profile comes before them. */
static bool parse(struct invocation *invocation, struct arena *arena, const struct command *command,
                  char *const *words, struct error *error)
{
    if (!flags_parse(invocation, arena, command->audience, command->profile, words, error))
        return false;
    if (invocation->help || command->audience & (FOR_TRUST | FOR_CLIENTS) ||
        !(option_find("workspace")->audience & command->audience))
        return true;

    /* If there is no workspace to be found, planning says why. */
    struct project project;
    struct error why_not;
    read_project(&project, invocation, arena, &why_not);
    if (!project.record)
        return true;
    if (project.text && project.trusted && same(project.text, project.trusted)) {
        *invocation = (struct invocation){.spec.project = project.folder,
                                          .project_text = project.text,
                                          .command.interactive = invocation->command.interactive,
                                          .files = invocation->files};
        if (!flags_parse(invocation, arena, command->audience, command->profile, words, error))
            return false;
    } else {
        note_ignored(invocation, arena, command, &project, &why_not);
    }
    *list_push(arena, &invocation->spec.profile_files) = project.path;
    return true;
}

bool parse_with_project(struct invocation *invocation, struct arena *arena,
                        const struct command *command, char *const *words, struct error *error)
{
    return parse(invocation, arena, command, words, error) &&
           (invocation->help || command->audience == FOR_IMAGE ||
            !(option_find("image")->audience & command->audience) ||
            image_choose(invocation, arena, command->audience, error));
}

static void print_line(struct arena *arena, char mark, const char *line)
{
    char *shown = arena_strdup(arena, line);
    for (char *tab = shown; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    printf("%c %s\n", mark, text_escape(arena, shown));
}

/* Prints each line, and then those that went. A later line wins, so a move is a change too. */
static void print_changes(struct arena *arena, const char *text, const char *before)
{
    string_list lines = text_split(arena, text, "\n"), old = text_split(arena, before, "\n");
    string_list gone = {0};
    struct table last_place = {0};
    each (line, &old)
        table_put(arena, &last_place, *line, line);

    size_t next = 0; /* the first old line that is neither kept nor gone yet */
    each (line, &lines) {
        const char **place = table_get(&last_place, *line);
        bool is_kept = place && place >= old.items + next;
        while (is_kept && !same(old.items[next++], *line))
            *list_push(arena, &gone) = old.items[next - 1];
        print_line(arena, is_kept ? ' ' : '+', *line);
    }
    each (line, &gone)
        print_line(arena, '-', *line);
    while (next < old.count)
        print_line(arena, '-', old.items[next++]);
}

static bool write_record(const struct project *project, struct arena *arena, struct error *error)
{
    const char *temporary = arena_printf(arena, "%s.%d", project->record, getpid());
    scoped_fd fd = make_directories(AT_FDCWD, path_parent(arena, project->record), 0700)
                       ? open_direct(AT_FDCWD, temporary, O_WRONLY | O_CREAT | O_TRUNC, 0600)
                       : -1;
    if (fd >= 0 && write_all(fd, project->text, strlen(project->text)) && fsync(fd) == 0 &&
        rename(temporary, project->record) == 0)
        return true;
    fail_errno(error, "write %s", project->record);
    unlink(temporary);
    return fail_hint(error, "set XDG_STATE_HOME to a folder that you can write to");
}

static void warn_of_live_sandboxes(struct arena *arena, char *const *env, const char *workspace)
{
    string_list files = {0};
    list_directory(arena, AT_FDCWD, control_folder(arena, env), &files);
    fflush(stdout);
    each (file, &files) {
        const char *dash = strchr(*file, '-'), *name = dash ? dash + 1 : *file;
        struct live_address address = control_address(arena, env, workspace, name);
        scoped_fd socket = same(address.file, *file) ? control_connect(&address) : -1;
        if (socket >= 0)
            say("The sandbox %s is running, and keeps the policy that it started with; end it with "
                "`hutch stop %s`.",
                name, name);
    }
}

static bool trust(struct arena *arena, const struct invocation *invocation, struct error *error)
{
    struct project project;
    if (invocation->command.words.count)
        return fail(error, "hutch trust takes no arguments; name a folder with --workspace DIR");
    read_project(&project, invocation, arena, error);
    bool quiet = invocation->quiet;
    if (project.record && invocation->revoke) {
        if (unlink(project.record) < 0 && errno != ENOENT)
            return fail_errno(error, "remove %s", project.record);
        if (!quiet)
            printf("%s is not trusted.\n", text_escape(arena, project.path));
        warn_of_live_sandboxes(arena, invocation->env, project.folder);
        return true;
    }
    if (project.path && !project.record)
        return fail(error, "there is no %s; hutch-profile(5) says how to write one", project.path);

    struct invocation trial = {.spec.project = project.folder, .project_text = project.text};
    if (!project.text || !flags_parse(&trial, arena, FOR_TRUST, NULL, (char *[]){NULL}, error))
        return false;
    if (!quiet)
        print_changes(arena, project.text, project.trusted ?: project.text);
    if (fflush(stdout) != 0)
        return fail_errno(error, "show %s", project.path);
    if (!write_record(&project, arena, error))
        return false;
    if (!quiet)
        printf("\n%s now applies, until it changes or you run `hutch trust --revoke`.\n",
               text_escape(arena, project.path));
    warn_of_live_sandboxes(arena, invocation->env, project.folder);
    return true;
}

int command_trust(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    struct error error;
    if (!fault && trust(arena, invocation, &error))
        return 0;
    say("%s", fault ? fault->text : error.text);
    return EXIT_SETUP_FAILED;
}
