#include "sandbox/init/file_tool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/minmax.h"
#include "base/text.h"

enum { MAX_EDITED = 64 << 20, PIECE = 16 << 10, KEPT_SHARE = 32 };

const char *picture_type(const char *bytes, size_t size)
{
    /* Each of them has a NUL near its start, which tells it from a text that begins alike. */
    if (size < 16 || !memchr(bytes, '\0', MIN(size, PIECE)))
        return NULL;
    if (!memcmp(bytes, "\x89PNG\r\n\x1a\n", 8))
        return "image/png";
    if (!memcmp(bytes, "\xff\xd8\xff", 3))
        return "image/jpeg";
    if (!memcmp(bytes, "GIF87a", 6) || !memcmp(bytes, "GIF89a", 6))
        return "image/gif";
    return !memcmp(bytes, "RIFF", 4) && !memcmp(bytes + 8, "WEBP", 4) ? "image/webp" : NULL;
}

struct file {
    struct arena *arena;
    const char *path;
    int fd;
    uint64_t size;
};

static bool is_own_program(const struct stat *status)
{
    struct stat own;
    return stat("/proc/self/exe", &own) == 0 && own.st_dev == status->st_dev &&
           own.st_ino == status->st_ino;
}

/*
 * Without an exec, /proc/self shows a copy of the supervisor's memory, so all of /proc is out. Its
 * link "exe" leads to the host's hutch, which some kernels let a running program write to.
 */
static bool open_regular(struct file *file, int flags, struct error *error)
{
    struct stat status;
    struct statfs system;
    file->fd = open(file->path, flags | O_NONBLOCK | O_NOCTTY, 0666);
    if (file->fd < 0 || fstat(file->fd, &status) < 0 || fstatfs(file->fd, &system) < 0)
        return fail_errno(error, "open %s", file->path);
    if (is_own_program(&status))
        return fail(error, "%s is hutch's own program", file->path);
    if (system.f_type == PROC_SUPER_MAGIC)
        return fail(error, "%s is in /proc; use a shell command for it", file->path);
    if (S_ISDIR(status.st_mode))
        return fail(error, "%s is a folder; list it with a shell command", file->path);
    file->size = (uint64_t)status.st_size;
    return S_ISREG(status.st_mode) || fail(error, "%s is not a regular file", file->path);
}

static bool print(const char *bytes, size_t size, struct error *error)
{
    return write_all(STDOUT_FILENO, bytes, size) || fail_errno(error, "pass on the content");
}

static bool print_picture(const struct file *file, struct error *error)
{
    if (file->size > MAX_PICTURE)
        return fail(error, "%s has %" PRIu64 " bytes, and a picture may have %d; scale it down",
                    file->path, file->size, MAX_PICTURE);
    size_t size;
    lseek(file->fd, 0, SEEK_SET);
    const char *bytes = read_all(file->arena, file->fd, MAX_PICTURE, &size);
    return bytes ? print(bytes, size, error) : fail_errno(error, "read %s", file->path);
}

/* Which lines are wanted, and what has been found of them. */
struct page {
    uint64_t first, lines, bytes;
    struct buffer text;
    uint64_t line; /* that the next byte belongs to */
    bool is_in_line, is_full;
};

static void page_add(struct page *page, const char *bytes, size_t size)
{
    for (const char *end = bytes + size; bytes < end && !page->is_full;) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        size_t length = (size_t)((newline ? newline + 1 : end) - bytes);
        if (page->line >= page->first) {
            size_t room =
                page->line - page->first < page->lines ? page->bytes - page->text.size : 0;
            buffer_add(&page->text, bytes, MIN(length, room));
            if ((page->is_full = length > room))
                return;
        }
        page->line += newline != NULL;
        page->is_in_line = !newline;
        bytes += length;
    }
}

static size_t without_cut_character(const char *text, size_t size)
{
    for (size_t back = 1; back < 4 && back <= size; back++)
        if ((text[size - back] & 0xc0) != 0x80)
            return text[size - back] & 0x80 && !utf8_length(text + size - back, back) ? size - back
                                                                                      : size;
    return size;
}

/* It reads no further than the page, so the start of a huge log costs as little as a small file. */
static bool print_lines(const struct file *file, struct page page, struct error *error)
{
    char piece[PIECE];
    for (ssize_t got, total = 0; !page.is_full && (got = read(file->fd, piece, PIECE));
         total += got) {
        if (got < 0)
            return fail_errno(error, "read %s", file->path);
        if (!total && picture_type(piece, (size_t)got))
            return print_picture(file, error);
        if (!total && memchr(piece, '\0', (size_t)got))
            return fail(error,
                        "%s is neither text nor a PNG, JPEG, GIF or WebP picture (%" PRIu64
                        " bytes)",
                        file->path, file->size);
        page_add(&page, piece, (size_t)got);
    }

    const char *text = buffer_text(&page.text);
    if (page.is_full && page.line == page.first) {
        page.text.size = without_cut_character(text, page.text.size);
        dprintf(STDERR_FILENO,
                "Only the first %zu bytes of line %" PRIu64
                " are shown; a shell command gets the rest.",
                page.text.size, page.line);
    } else if (page.is_full) {
        page.text.size = (size_t)((char *)memrchr(text, '\n', page.text.size) + 1 - text);
        dprintf(STDERR_FILENO,
                "More follows from offset %" PRIu64 "; the file has %" PRIu64 " bytes.", page.line,
                file->size);
    } else if (!page.text.size && page.first > 1) {
        return fail(error, "%s ends at line %" PRIu64, file->path, page.line - !page.is_in_line);
    } else if (!page.text.size) {
        dprintf(STDERR_FILENO, "The file is empty.");
    }
    return print(text, page.text.size, error);
}

/*
 * In place, so that links, the mode and the owner stay. The space is claimed first: a full disk
 * or --file-size must not leave half of the old content and half of the new.
 */
static bool put(const struct file *file, size_t at, const char *bytes, size_t size,
                struct error *error)
{
    off_t end = (off_t)(at + size);
    struct rlimit most;
    if (getrlimit(RLIMIT_FSIZE, &most) == 0 && at + size > most.rlim_cur) {
        errno = EFBIG;
        return fail_errno(error, "write %s", file->path);
    }
    if ((uint64_t)end > file->size && file->size && fallocate(file->fd, 0, 0, end) < 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) {
        fail_errno(error, "write %s", file->path);
        return ftruncate(file->fd, (off_t)file->size) < 0 && fail_errno(error, "restore the size");
    }
    return (lseek(file->fd, (off_t)at, SEEK_SET) >= 0 && write_all(file->fd, bytes, size) &&
            ftruncate(file->fd, end) == 0) ||
           fail_errno(error, "write %s", file->path);
}

static bool make_folders(const struct file *file, struct error *error)
{
    char *path = arena_printf(file->arena, "%s", file->path);
    for (char *slash = path; (slash = strchr(slash + 1, '/')) && slash[1]; *slash = '/') {
        *slash = '\0';
        if (access(path, F_OK) < 0 && mkdir(path, 0777) < 0 && errno != EEXIST)
            return fail_errno(error, "make the folder %s", path);
    }
    return true;
}

static bool write_whole(struct file *file, const struct buffer *content, struct error *error)
{
    if (!make_folders(file, error) || !open_regular(file, O_WRONLY | O_CREAT, error) ||
        !put(file, 0, content->bytes, content->size, error))
        return false;
    dprintf(STDERR_FILENO, "Wrote %zu bytes.", content->size);
    return true;
}

/* It takes a small part of the room that is left, or none: commands need that more. */
static bool keep(struct file *file, const struct buffer *content, const char *stale,
                 struct error *error)
{
    struct statfs system;
    unlink(stale);
    if (make_folders(file, error) && open_regular(file, O_WRONLY | O_CREAT, error) &&
        ((fstatfs(file->fd, &system) == 0 &&
          content->size <= system.f_bavail * (uint64_t)system.f_bsize / KEPT_SHARE) ||
         fail(error, "there is too little room")) &&
        put(file, 0, content->bytes, content->size, error))
        return true;
    unlink(file->path);
    return false;
}

static size_t line_of(const char *text, const char *place)
{
    size_t line = 1;
    while ((text = memchr(text, '\n', (size_t)(place - text))))
        text++, line++;
    return line;
}

static bool edit(struct file *file, const struct buffer *texts, size_t old_size,
                 struct error *error)
{
    size_t size;
    if (!open_regular(file, O_RDWR, error))
        return false;
    const char *text = read_all(file->arena, file->fd, MAX_EDITED, &size), *old = texts->bytes;
    if (!text)
        return errno == EFBIG ? fail(error, "%s is over %d MiB", file->path, MAX_EDITED >> 20)
                              : fail_errno(error, "read %s", file->path);

    const char *end = text + size, *found = memmem(text, size, old, old_size);
    if (!found)
        return fail(error, "\"old\" does not occur in %s%s", file->path,
                    memmem(text, size, "\r\n", 2) ? ", whose lines end in \\r\\n" : "");
    const char *again = memmem(found + 1, (size_t)(end - found - 1), old, old_size);
    if (again)
        return fail(error,
                    "\"old\" occurs more than once, first at lines %zu and %zu; give more "
                    "of the text around it",
                    line_of(text, found), line_of(text, again));

    struct buffer rest = {file->arena};
    buffer_add(&rest, old + old_size, texts->size - old_size);
    buffer_add(&rest, found + old_size, (size_t)(end - found) - old_size);
    if (!put(file, (size_t)(found - text), buffer_text(&rest), rest.size, error))
        return false;
    dprintf(STDERR_FILENO, "Edited at line %zu.", line_of(text, found));
    return true;
}

static bool obey(const char *const *words, size_t count, struct arena *arena, struct error *error)
{
    uint64_t numbers[3] = {0};
    if (count < 2 || !*words[1])
        return fail(error, "no file is named");
    for (size_t i = 2; i < count && i - 2 < COUNT(numbers); i++)
        text_to_number(words[i], UINT64_MAX, &numbers[i - 2]);
    struct file file = {arena, words[1]};
    if (starts_with(file.path, "~/") && getenv("HOME"))
        file.path = arena_printf(arena, "%s%s", getenv("HOME"), file.path + 1);

    if (same(words[0], "read"))
        return open_regular(&file, O_RDONLY, error) &&
               print_lines(&file, (struct page){numbers[0], numbers[1], numbers[2], {arena}, 1},
                           error);

    struct buffer input = {arena};
    if (!(input.bytes = read_all(arena, STDIN_FILENO, MAX_EDITED, &input.size)))
        return fail_errno(error, "read the content");
    if (same(words[0], "edit") && numbers[0] && numbers[0] <= input.size)
        return edit(&file, &input, numbers[0], error);
    if (same(words[0], "keep") && count > 2)
        return keep(&file, &input, words[2], error);
    return same(words[0], "write") ? write_whole(&file, &input, error)
                                   : fail(error, "the request is malformed");
}

int file_tool_main(const string_list *argv, struct arena *arena)
{
    struct error error;
    signal(SIGXFSZ, SIG_IGN);
    if (obey(argv->items + 1, argv->count - 1, arena, &error))
        return 0;
    dprintf(STDERR_FILENO, "%s.", error.text);
    return 1;
}
