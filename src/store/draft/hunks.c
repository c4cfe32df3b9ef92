/*
 * The two ends of a text diff. The changed files are laid out as a/N and b/N, where N comes from
 * the change's index, so that one process compares them all and never sees a name that a command
 * chose.
 */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "store/draft/patch.h"

bool stage_file(struct side *side, const char *path, mode_t mode, int dir, const char *name)
{
    if (!is_blob(mode))
        return true;
    scoped_fd from = content_open(side, path, mode);
    scoped_fd to = from < 0 ? -1 : openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return to >= 0 && content_copy(from, to);
}

enum look { LOOKS_EMPTY, LOOKS_TEXT, LOOKS_TEXT_WITH_NUL, LOOKS_BINARY };

/* Git takes a file for binary if its first 8000 bytes have a NUL. */
static enum look look_of(struct side *side, const char *path, const struct entry *entry)
{
    char start[8000];
    scoped_fd fd = S_ISREG(entry->mode) ? content_open(side, path, entry->mode) : -1;
    ssize_t size = fd < 0 ? 0 : read(fd, start, sizeof start);
    if (size <= 0 || !memchr(start, '\0', (size_t)size))
        return size <= 0 ? LOOKS_EMPTY : LOOKS_TEXT;
    ssize_t odd = 0;
    for (ssize_t at = 0, length; at < size; at += length ? length : 1) {
        length = (ssize_t)utf8_length(start + at, (size_t)(size - at));
        odd += !length || ((unsigned char)start[at] < ' ' && !isspace(start[at]));
    }
    return 8 * odd < size ? LOOKS_TEXT_WITH_NUL : LOOKS_BINARY;
}

/* A NUL in a comment must not keep a program's new text out of the diff. */
static bool has_nul_in_text(struct view *view, const struct change *old,
                            const struct change *change)
{
    enum look after = look_of(&view->files, change->path, &change->after);
    return after == LOOKS_TEXT_WITH_NUL ||
           (after == LOOKS_BINARY && change->after.size <= LARGEST_MERGED &&
            look_of(&view->host, old->path, &old->before) == LOOKS_TEXT);
}

bool hunks_stage(struct changes *changes, struct view *view, int dir, struct error *error)
{
    uint64_t total = 0;
    each (change, &changes->list) {
        if (!change_is_written(change) || change->secret || is_renamed(change))
            continue;
        const struct change *old = is_renamed(change->moved_from) ? change->moved_from : change;
        const struct entry *before = &old->before, *after = &change->after;
        change->oversized = before->size > LARGEST_DIFFED || after->size > LARGEST_DIFFED ||
                            total + before->size + after->size > MOST_DIFFED;
        if (change->oversized)
            continue;
        total += before->size + after->size;

        change->has_nul = has_nul_in_text(view, old, change);
        size_t number = 2 * (size_t)(change - changes->list.items);
        const char *suffix = change->has_nul ? ".text" : "";
        bool staged =
            stage_file(&view->host, old->path, before->mode, dir,
                       arena_printf(view->arena, "a/%zu%s", number, suffix)) &&
            stage_file(&view->files, change->path, after->mode, dir,
                       arena_printf(view->arena, "b/%zu%s", number + changes_type(change), suffix));
        /* A running command may remove a file at any moment. */
        if (!staged && errno != ENOENT)
            return fail_errno(error, "copy %s for the diff", change->path);
        change->selected = staged;
    }
    return true;
}

struct line {
    const char *start;
    size_t size; /* with the newline */
};

static bool begins(struct line line, const char *text)
{
    return line.size >= strlen(text) && memcmp(line.start, text, strlen(text)) == 0;
}

/* The number after the last slash. */
static size_t number_in(struct line line)
{
    const char *slash = memrchr(line.start, '/', line.size);
    return slash && isdigit((unsigned char)slash[1]) ? strtoul(slash + 1, NULL, 10) : SIZE_MAX;
}

static void add_line(struct change *change, struct hunks *hunks, struct line line,
                     struct arena *arena)
{
    if (!hunks->text && begins(line, "index ")) {
        const char *ids = line.start + strlen("index ");
        hunks->index = arena_strndup(arena, ids, strspn(ids, "0123456789abcdef."));
    }
    if (!hunks->text && (begins(line, "@@ ") || begins(line, "GIT binary patch\n"))) {
        hunks->text = line.start;
        hunks->binary = *line.start == 'G';
    }
    if (!hunks->text)
        return;
    hunks->size += line.size;
    change->insertions += !hunks->binary && *line.start == '+';
    change->deletions += !hunks->binary && *line.start == '-';
}

bool hunks_parse(struct changes *changes, struct arena *arena, const char *text, size_t size,
                 struct error *error)
{
    if (size && text[size - 1] != '\n')
        return fail(error, "the output of the diff program ends in the middle of a line");

    size_t number = SIZE_MAX;
    for (struct line line = {text}; line.start < text + size; line.start += line.size) {
        const char *newline = memchr(line.start, '\n', (size_t)(text + size - line.start));
        line.size = (size_t)(newline + 1 - line.start);

        /* Neither can be a file's own line, which has a sign in front, or base 85. */
        bool is_bare_binary = begins(line, "Binary files ");
        if (is_bare_binary || begins(line, "diff "))
            number = number_in(line);
        if (number / 2 >= changes->list.count)
            return fail(error, "the output of the diff program is about another file");

        struct change *change = &changes->list.items[number / 2];
        struct hunks *hunks = &change->hunks[number % 2];
        if (is_bare_binary || begins(line, "diff "))
            *hunks = (struct hunks){.binary = is_bare_binary};
        else
            add_line(change, hunks, line, arena);
    }
    return true;
}
