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

#include "base/fd.h"
#include "store/draft/patch.h"

static bool stage(struct side *side, const char *path, mode_t mode, int dir, char letter,
                  size_t number)
{
    if (!is_blob(mode))
        return true;
    char name[32];
    snprintf(name, sizeof name, "%c/%zu", letter, number);
    scoped_fd to = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    scoped_fd from = to < 0 ? -1 : content_open(side, path, mode);
    return from >= 0 && content_copy(from, to);
}

bool hunks_stage(struct changes *changes, struct view *view, int dir, struct error *error)
{
    if (mkdirat(dir, "a", 0755) < 0 || mkdirat(dir, "b", 0755) < 0)
        return fail_errno(error, "make folders for the diff");

    uint64_t total = 0;
    each (change, &changes->list) {
        if (!change->selected || change->secret)
            continue;
        const struct entry *before = &change->before, *after = &change->after;
        change->oversized = before->size > LARGEST_DIFFED || after->size > LARGEST_DIFFED ||
                            total + before->size + after->size > MOST_DIFFED;
        if (change->oversized)
            continue;
        total += before->size + after->size;

        size_t number = 2 * (size_t)(change - changes->list.items);
        bool staged =
            stage(&view->host, change->path, before->mode, dir, 'a', number) &&
            stage(&view->files, change->path, after->mode, dir, 'b', number + changes_type(change));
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
