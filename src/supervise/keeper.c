#include "supervise/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "proxy/encoding.h"
#include "proxy/keys/bundles.h"
#include "proxy/keys/grant.h"
#include "proxy/keys/messages.h"
#include "proxy/keys/value.h"
#include "proxy/proxy.h"
#include "report/verdict.h"
#include "sandbox/namespaces.h"
#include "spec/units.h"

/* A password manager may be waiting for a person. */
enum { COMMAND_SECONDS = 120 };
enum { REPORTS_IN_A_TURN = 1024, MAX_RECORDED_FAILURES = 8 };

static const struct keys_plan *keys_of(const struct keeper *keeper)
{
    return keeper->plan->network->keys;
}

/* It starts in the home, so that it runs no file of the workspace's by a relative name. */
static bool start_command(struct keeper *keeper, const struct key_plan *key, struct error *error)
{
    const struct caller *caller = &keeper->plan->caller;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "make a pipe");
    scoped_fd theirs = ends[1];
    fcntl(keeper->output = ends[0], F_SETFL, O_NONBLOCK);
    struct helper_task task = {
        "its command",
        .program = "/bin/sh",
        .argv = (char *[]){"sh", "-c", "cd -- \"$1\" 2>&- || cd /; exec /bin/sh -c \"$2\"", "sh",
                           (char *)caller->home, (char *)key->from, NULL},
        .env = caller->env,
        .fds = (int[]){-1, theirs, STDERR_FILENO},
        .fd_count = 3,
        .deadline = clock_now() + COMMAND_SECONDS * SECOND,
    };
    return helper_start(&keeper->command, &task, error);
}

static enum progress run_command(struct keeper *keeper, const struct key_plan *key,
                                 struct wait *wait, struct error *error)
{
    if (!keeper->command.pid && !start_command(keeper, key, error))
        return PROGRESS_FAILED;
    if (helper_has_ended(&keeper->command) || clock_now() >= keeper->command.task.deadline) {
        if (helper_wait(&keeper->command, error))
            return PROGRESS_DONE;
        if (WEXITSTATUS(keeper->command.status) == EXIT_NOT_FOUND)
            fail_hint(error, "its PATH has no folder that a sandbox can write to");
        return PROGRESS_FAILED;
    }

    /* One that has filled its pipe would never end. */
    int printed = 0;
    ioctl(keeper->output, FIONREAD, &printed);
    *wait = (struct wait){keeper->command.fd, clock_now() + SECOND / 4};
    return printed > 2 * MAX_KEY_SIZE ? PROGRESS_DONE : PROGRESS_WAITING;
}

static void put_stand_in(struct plan *plan, struct arena *arena, const char *marker,
                         const char *stand_in)
{
    each (variable, &plan->env)
        for (const char *at; (at = strstr(variable->value, marker));)
            variable->value = arena_printf(arena, "%.*s%s%s", (int)(at - variable->value),
                                           variable->value, stand_in, at + strlen(marker));
}

static bool holds(struct span text, struct span value)
{
    return value.size >= MIN_DISTINCT_SIZE && text.size &&
           memmem(text.bytes, text.size, value.bytes, value.size);
}

/* The caller's shell writes the key itself wherever "$KEY" stands in double quotes. */
static bool check_stays_outside(const struct plan *plan, struct span value, struct error *error)
{
    each (variable, &plan->env)
        if (holds(span_of(variable->value), value))
            return fail(error, "the variable %s (%s) would bring it inside; leave that out",
                        variable->name, variable->origin);
    each (mount, &plan->mounts)
        if (holds((struct span){mount->data, mount->data_size}, value))
            return fail(error, "the file %s (%s) would bring it inside; leave that out",
                        mount->dest, mount->origin.label);
    const struct command_line *first = &plan->context->first_job;
    bool is_held = holds(span_of(first->shell_text ?: ""), value);
    each (word, first->words.count ? &first->words : &plan->argv)
        is_held |= holds(span_of(*word), value);
    return !is_held || fail(error, "the command line would bring it inside; have the shell in "
                                   "there expand the variable, with -c and single quotes");
}

static bool write_text(int file, struct span text)
{
    return write_all(file, text.bytes, text.size) && write_all(file, "", 1);
}

static bool fetch(struct keeper *keeper, const struct key_plan *key, struct arena *arena,
                  struct error *error)
{
    scoped_value value;
    scoped_fd output = fd_take(&keeper->output);
    if (!key_value_read(&value, key, keeper->plan->caller.env, output, error) ||
        (!key->is_token && !check_stays_outside(keeper->plan, value.span, error)))
        return false;

    const char *stand_in = key_stand_in(arena, key->name, value.span);
    put_stand_in(keeper->plan, arena, key->marker,
                 key->encoding == KEY_IN_BASE64 ? encode_base64(arena, span_of(stand_in))
                                                : stand_in);
    struct buffer grants = {.arena = arena};
    each (grant, &key->grants)
        buffer_printf(&grants, "%s\n", grant_text(arena, grant));
    return (write_text(keeper->input, span_of(stand_in)) && write_text(keeper->input, value.span) &&
            write_text(keeper->input, span_of(buffer_text(&grants)))) ||
           fail_errno(error, "pass it on");
}

static bool start_keeper(struct keeper *keeper, struct arena *arena, struct error *error)
{
    const struct keys_plan *keys = keys_of(keeper);
    scoped_fd input = fd_take(&keeper->input), reports = -1, intake = -1;
    int ends[2];
    if (!make_channel(&keeper->reports, &reports, error))
        return false;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "make a socket pair");
    keeper->intake = ends[0];
    intake = ends[1];

    string_list argv = text_split(arena, "hutch-tls " HUTCH_VERSION, " ");
    *list_push(arena, &argv) = keys->system_bundle;
    each (bundle, &keys->bundles)
        *list_push(arena, &argv) = *bundle;
    *list_push(arena, &argv) = NULL;
    const char *libraries = env_get(keeper->plan->caller.env, "LD_LIBRARY_PATH");
    struct helper_task task = {
        "hutch-tls",
        .program = keys->program,
        .argv = (char *const *)argv.items,
        .env = (char *[]){libraries ? arena_printf(arena, "LD_LIBRARY_PATH=%s", libraries) : NULL,
                          NULL},
        .fds = (int[]){input, -1, -1, [KEEPER_REPORTS_FD] = reports, [KEEPER_INTAKE_FD] = intake},
        .fd_count = KEEPER_INTAKE_FD + 1,
        .namespaces = CLONE_NEWUSER | CLONE_NEWPID,
        .memory = 1 * GIB,
    };
    for (int attempts = 0; !helper_start(&keeper->process, &task, error);)
        if (!wait_for_namespaces(&attempts))
            return fail_namespaces(error, "create the proxy's namespaces");
    return true;
}

enum progress keeper_prepare(struct box *box, struct error *error)
{
    const struct keys_plan *keys = box->plan.network ? box->plan.network->keys : NULL;
    if (!keys)
        return PROGRESS_DONE;
    struct keeper *keeper = box->keeper;
    if (!keeper) {
        keeper = box->keeper = arena_alloc(box->arena, sizeof *keeper);
        *keeper = (struct keeper){&box->plan, .input = memfd_create("keys", MFD_CLOEXEC),
                                  .output = -1, .reports = -1, .intake = -1};
    }
    for (; keeper->fetched < keys->keys.count; keeper->fetched++) {
        const struct key_plan *key = &keys->keys.items[keeper->fetched];
        enum progress progress = key->source == KEY_FROM_COMMAND
                                     ? run_command(keeper, key, &box->wait, error)
                                     : PROGRESS_DONE;
        if (progress == PROGRESS_WAITING)
            return progress;
        if (progress == PROGRESS_DONE && fetch(keeper, key, box->arena, error))
            continue;
        fail_within(error, "%s: the key %s", key->origin, key->name);
        if (key->is_token)
            fail_hint(error, "mend it, or do without it by --mirrors=no");
        return PROGRESS_FAILED;
    }
    box->needs_diagnosis = !start_keeper(keeper, box->arena, error);
    return box->needs_diagnosis ? PROGRESS_FAILED : PROGRESS_DONE;
}

int keeper_intake(const struct keeper *keeper)
{
    return keeper ? keeper->intake : -1;
}

void keeper_watch(struct keeper *keeper, struct loop *loop)
{
    if (keeper)
        loop_watch(loop, &keeper->event, keeper->reports, POLLIN);
}

static bool hear_start(struct keeper *keeper, struct arena *arena, struct error *error)
{
    ssize_t size = recv(keeper->reports, NULL, 0, MSG_PEEK | MSG_TRUNC);
    char *answer = arena_alloc(arena, size > 0 ? (size_t)size + 1 : 1);
    if (size > 0 && read(keeper->reports, answer, (size_t)size) == size) {
        keeper->authority = starts_with(answer, "-----BEGIN ") ? answer : NULL;
        return keeper->authority || fail(error, "%s", answer);
    }
    if (helper_wait(&keeper->process, error))
        fail(error, "hutch-tls ended");
    return fail_hint(error, "run %s by itself to see whether it starts and is of version %s",
                     keys_of(keeper)->program, HUTCH_VERSION);
}

static void record(struct keeper *keeper, struct key_report *report)
{
    struct result *record = &keeper->record;
    record->arena = &keeper->arena;
    report->text[sizeof report->text - 1] = report->allow_with[sizeof report->allow_with - 1] =
        '\0';
    if (report->event == KEY_REFUSED) {
        result_block(record, WALL_NETWORK, report->text,
                     *report->allow_with ? report->allow_with : NULL);
    } else if (report->event != KEY_USED) {
        if (record->notes.count < MAX_RECORDED_FAILURES)
            result_note(record, "Network: %s.", report->text);
    } else if (keeper->plan->spec->log_file) {
        char line[sizeof "2000-01-01T00:00:00Z " + sizeof report->text];
        size_t size = strftime(line, sizeof line, "%Y-%m-%dT%H:%M:%SZ ",
                               gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
        memcpy(line + size, report->text, sizeof report->text);
        keeper->uses.arena = &keeper->uses_arena;
        result_use_key(&keeper->uses, line);
    }
}

static void hear_reports(struct keeper *keeper)
{
    for (int turn = 0; turn < REPORTS_IN_A_TURN && keeper->authority && keeper->reports >= 0;
         turn++) {
        struct key_report report;
        ssize_t got = read(keeper->reports, &report, sizeof report);
        if (got < 0 && errno == EAGAIN)
            break;
        if (got == sizeof report)
            record(keeper, &report);
        else if (got <= 0)
            fd_close(&keeper->reports);
    }
}

void keeper_serve(struct box *box)
{
    struct keeper *keeper = box->keeper;
    struct error error;
    if (!keeper || !loop_take(&keeper->event))
        return;
    if (keeper->authority) {
        hear_reports(keeper);
    } else if (!hear_start(keeper, box->arena, &error)) {
        fail_within(&error, "cannot start the proxy for keys");
        box_fail(box, &error);
    }
}

/* Inside, the folder is read-only. The tmpfs that lies under that mount is not. */
static int authority_folder(const struct sandbox *sandbox)
{
    struct stat wanted, status;
    scoped_fd inside = open_beneath(sandbox->root, &AUTHORITY_FOLDER[1], O_PATH, 0);
    for (size_t i = 0; i < sandbox->scratch_count; i++)
        if (fstat(inside, &wanted) == 0 && fstat(sandbox->scratch[i], &status) == 0 &&
            status.st_dev == wanted.st_dev)
            return sandbox->scratch[i];
    return -1;
}

enum progress keeper_install(struct box *box, struct error *error)
{
    struct keeper *keeper = box->keeper;
    if (!keeper)
        return PROGRESS_DONE;
    int folder = authority_folder(&box->sandbox);
    if (folder < 0) {
        fail(error, "keys need %s, so mount nothing else there", AUTHORITY_FOLDER);
        return PROGRESS_FAILED;
    }
    if (!keeper->has_bundles &&
        !(keeper->has_bundles = bundles_begin(folder, keys_of(keeper), error)))
        return PROGRESS_FAILED;
    if (!keeper->authority)
        return PROGRESS_WAITING;
    return bundles_finish(folder, keeper->authority, error) ? PROGRESS_DONE : PROGRESS_FAILED;
}

string_list keeper_screen(const struct keeper *keeper, string_list env, struct result *result)
{
    if (!keeper)
        return env;
    string_list kept = {0};
    each (variable, &env) {
        const char *name = arena_strndup(result->arena, *variable, strcspn(*variable, "="));
        const struct key_plan *key = key_held_in(keys_of(keeper), name);
        if (key)
            result_note(result,
                        "%s was not passed on, since it is the key %s, which stays outside.", name,
                        key->name);
        else
            *list_push(result->arena, &kept) = *variable;
    }
    return kept;
}

int keeper_wind_down(struct keeper *keeper)
{
    if (!keeper || !keeper->authority)
        return -1;
    fd_close(&keeper->intake);
    hear_reports(keeper);
    return keeper->reports;
}

void keeper_report(struct keeper *keeper, struct result *result)
{
    if (!keeper)
        return;
    hear_reports(keeper);
    each (blocked, &keeper->record.blocked)
        result_block(result, WALL_NETWORK, blocked->detail, blocked->allow_with);
    result_add_notes(result, &keeper->record.notes);
    if (keeper->authority && keeper->reports < 0 && keeper->intake >= 0)
        result_note(result, "hutch-tls has ended, so no host that has a key is reached any more.");
    arena_free(&keeper->arena);
    keeper->record = (struct result){0};
}

void keeper_report_uses(struct keeper *keeper, struct result *result)
{
    if (!keeper)
        return;
    hear_reports(keeper);
    result_add_key_uses(result, &keeper->uses);
    result_add_notes(result, &keeper->uses.notes);
    arena_free(&keeper->uses_arena);
    keeper->uses = (struct result){0};
}

void keeper_close(struct keeper *keeper, struct result *result)
{
    if (!keeper)
        return;
    helper_stop(&keeper->command);
    helper_stop(&keeper->process);
    keeper_report_uses(keeper, result);
    fd_close(&keeper->input);
    fd_close(&keeper->output);
    fd_close(&keeper->reports);
    fd_close(&keeper->intake);
    arena_free(&keeper->arena);
}
