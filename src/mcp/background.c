#include "mcp/background.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/ttydefaults.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/minmax.h"
#include "mcp/command.h"

/* A terminal that collects lines drops what is beyond this in one of them. */
enum { LONGEST_LINE = 4095 };

/* No echo and no carriage returns: the model would only pay for them. */
static const struct pty_setup plain_terminal = {
    .wanted = true,
    .modes = {.c_iflag = ICRNL | IUTF8,
              .c_cflag = CS8 | CREAD | B38400,
              .c_lflag = ISIG | ICANON | IEXTEN,
              .c_cc = {[VINTR] = CINTR, [VQUIT] = CQUIT, [VEOF] = CEOF, [VMIN] = 1}},
    .window = {.ws_row = 50, .ws_col = 200},
};

size_t backgrounds_running(const struct backgrounds *all)
{
    size_t count = 0;
    for (const struct background *job = all->first; job; job = job->next)
        count += !background_has_ended(job);
    return count;
}

static void drop(struct background **link)
{
    struct background *background = *link;
    *link = background->next;
    runner_free(&background->runner);
    fd_close(&background->log.source);
    json_decref(background->arguments);
    arena_free(&background->typing);
    arena_free_with_owner(background->arena);
}

/* A job whose end has not been read goes only if no other can. */
static bool make_room(struct backgrounds *all, struct error *error)
{
    struct background **oldest = NULL;
    size_t count = 0;
    for (struct background **link = &all->first; *link; link = &(*link)->next, count++)
        if ((*link)->is_recorded && !(*link)->looks &&
            (!oldest || (*link)->was_read || !(*oldest)->was_read))
            oldest = link;
    if (count == MAX_BACKGROUND && !oldest)
        return fail(error, "%d background jobs are running; kill one first", MAX_BACKGROUND);
    if (count == MAX_BACKGROUND)
        drop(oldest);
    return true;
}

struct background *background_add(struct backgrounds *all, const struct toolbox *toolbox,
                                  const struct tool_use *use, json_t *arguments,
                                  struct error *error)
{
    if (!make_room(all, error))
        return NULL;
    struct arena arena = {0};
    struct background *background = arena_alloc(&arena, sizeof *background);
    *background = (struct background){all->first, arena, .arguments = json_incref(arguments),
                                      .use = *use, .log.source = -1};
    all->first = background;

    struct job *job = &background->runner.job;
    runner_init(&background->runner, &background->arena);
    *list_push(&background->arena, &job->env) = "TERM=dumb";
    if (!tool_prepare_job(toolbox, use, job, error)) {
        drop(&all->first);
        return NULL;
    }
    job->terminal = plain_terminal;
    for (int fd = use->input.at ? 1 : 0; fd < SCRIPT_FD; fd++)
        job->streams[fd] = (struct stream){ROUTE_DIRECT, FD_TERMINAL};
    background->number = ++all->last_number;
    return background;
}

struct background *background_find(const struct backgrounds *all, uint64_t number,
                                   struct error *error)
{
    for (struct background *job = all->first; job; job = job->next)
        if (job->number == number)
            return job;
    if (number && number <= all->last_number)
        fail(error, "job %" PRIu64 " has ended, and nothing of it is kept", number);
    else
        fail(error, "there is no job %" PRIu64 "; run_shell with background starts one", number);
    return NULL;
}

void background_watch(struct background *background, struct loop *loop)
{
    runner_watch(&background->runner, loop);
    loop_watch(loop, &background->log.event, background->log.source,
               background->typed.size ? POLLIN | POLLOUT : POLLIN);
}

static void send_typed(struct background *background)
{
    struct buffer *typed = &background->typed;
    if (!typed->size || !background->log.ring)
        return;
    ssize_t sent = write(background->log.source, typed->bytes, typed->size);
    if (sent > 0)
        memmove(typed->bytes, typed->bytes + sent, typed->size -= (size_t)sent);
    if (sent < 0 ? errno == EAGAIN : typed->size != 0)
        return;
    arena_free(&background->typing);
    *typed = (struct buffer){0};
}

void background_serve(struct background *background)
{
    struct job *job = &background->runner.job;
    struct log *log = &background->log;
    /* The log gets a copy. To close the master would hang up a job that redirects its streams. */
    if (job->master >= 0 && !log->ring)
        *log = (struct log){fcntl(job->master, F_DUPFD_CLOEXEC, 3),
                            .ring = arena_alloc(&background->arena, LOG_SIZE)};

    /* At the end all is read that the terminal holds, which comes in small pieces. */
    enum { MOST_READS = 64 };
    bool is_ending = background_has_ended(background) && !background->is_recorded;
    int reads = is_ending ? MOST_READS : loop_take(&log->event) != 0;
    for (uint64_t before = UINT64_MAX; reads-- && before != log->total;) {
        before = log->total;
        log_read(log);
        if (log->total > before)
            background->last_output = clock_now();
    }
    send_typed(background);
}

/* `length` is that of the line that is begun, before these bytes and after them. */
static bool lines_fit(const char *bytes, size_t size, size_t *length)
{
    static const char line_ends[] = {'\n', '\r', CINTR, CQUIT, CEOF};
    for (size_t i = 0; i < size && *length <= LONGEST_LINE; i++)
        *length = memchr(line_ends, bytes[i], sizeof line_ends) ? 0 : *length + 1;
    return *length <= LONGEST_LINE;
}

bool background_type(struct background *background, const char *bytes, size_t size,
                     struct error *error)
{
    struct termios modes = plain_terminal.modes;
    tcgetattr(background->log.source, &modes);
    if (background_has_ended(background))
        return fail(error, "job %" PRIu64 " has ended; call again without input for its result",
                    background->number);
    if (background->use.input.at)
        return fail(error, "job %" PRIu64 " reads the stdin that it was given", background->number);
    size_t line_length = modes.c_lflag & ICANON ? background->line_length : 0;
    if (modes.c_lflag & ICANON && !lines_fit(bytes, size, &line_length))
        return fail(error, "a terminal takes lines of up to %d bytes; use a file", LONGEST_LINE);
    if (background->typed.size + size > MAX_TYPED)
        return fail(error, "at most %d bytes of input can wait for a job to read them", MAX_TYPED);
    background->line_length = line_length;
    background->typed.arena = &background->typing;
    buffer_add(&background->typed, bytes, size);
    send_typed(background);
    return true;
}

/* How long the escape sequence at `at` is, or 0 if its end has not come. */
static size_t escape_length(const char *at, const char *end)
{
    const char *next = at + 2;
    if (next > end)
        return 0;
    if (at[1] == ']') {
        while (next < end && *next != '\a' && *next != '\n' && *next != '\033')
            next++;
        return next == end ? 0 : (size_t)(next - at) + (*next == '\a');
    }
    if (at[1] != '[' && at[1] != '(')
        return 2;
    while (next < end && *next >= ' ' && *next < '@' && at[1] == '[')
        next++;
    return next == end ? 0 : (size_t)(next + 1 - at);
}

/* A progress bar draws its line over and over, and only the last one counts. */
static void start_line_anew(struct buffer *text)
{
    const char *newline = text->size ? memrchr(text->bytes, '\n', text->size) : NULL;
    text->size = newline ? (size_t)(newline + 1 - text->bytes) : 0;
}

/* Gives how much it has used: a character or a sequence that is half there waits for more. */
static size_t add_plain(struct buffer *plain, const struct buffer *raw, bool is_last)
{
    const char *start = buffer_text(raw), *at = start, *end = at + raw->size;
    bool has_returned = false;
    for (size_t left, length; (left = (size_t)(end - at)); at += length) {
        length = *at == '\033' ? escape_length(at, end) : utf8_length(at, left);
        if (!length && left < (*at == '\033' ? 64 : 4) && !memchr(at, '\n', left) && !is_last)
            break;
        length += !length;
        if (*at == '\033')
            continue;
        if (has_returned && *at != '\r' && *at != '\n')
            start_line_anew(plain);
        if (!(has_returned = *at == '\r'))
            buffer_add(plain, at, length);
    }
    return (size_t)(at - start);
}

struct captured background_take(struct background *background, size_t limit, struct buffer *plain)
{
    const struct log *log = &background->log;
    struct buffer raw = {plain->arena};
    uint64_t lost = MAX(log_start(log), background->seen) - background->seen;
    if (lost)
        buffer_printf(plain, "[... %" PRIu64 " bytes left out ...]\n", lost);
    background->seen += lost;
    for (size_t size; background->seen + raw.size < log->total;) {
        const char *piece = log_at(log, background->seen + raw.size, &size);
        buffer_add(&raw, piece, size);
    }
    background->seen += add_plain(plain, &raw, background_has_ended(background));

    struct capture capture = {plain->arena, limit};
    capture_add(&capture, plain->bytes, plain->size);
    struct captured taken = capture_finish(&capture);
    taken.truncated |= lost != 0;
    taken.written += lost;
    return taken;
}

void backgrounds_free(struct backgrounds *all)
{
    while (all->first)
        drop(&all->first);
}
