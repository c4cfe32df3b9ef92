#include "store/draft/patch.h"

#include <sys/param.h>

#define PLAIN ""
#define BOLD "\033[1m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define CYAN "\033[36m"
#define RESET "\033[m"

struct printer {
    struct buffer *out;
    struct arena *arena;
    struct patch_style style;
    const char *margin; /* "# " turns a file's patch into a comment */
};

const char *change_verb(const struct change *change)
{
    return !change->before.mode ? "added" : change->after.mode ? "modified" : "deleted";
}

const char *type_name(mode_t mode)
{
    return S_ISREG(mode)    ? "file"
           : S_ISLNK(mode)  ? "symlink"
           : S_ISDIR(mode)  ? "directory"
           : S_ISFIFO(mode) ? "fifo"
                            : "special";
}

const char *count_of(struct arena *arena, size_t count, const char *noun)
{
    return arena_printf(arena, "%zu %s%s", count, noun, count == 1 ? "" : "s");
}

/* As git quotes a path. A space is a reason too, since a header with one can be read two ways. */
static const char *quote(const struct printer *printer, const char *prefix, const char *path)
{
    if (!strpbrk(path, "\" \\") && same(text_escape(printer->arena, path), path))
        return arena_printf(printer->arena, "%s%s", prefix, path);

    struct buffer quoted = {.arena = printer->arena};
    buffer_printf(&quoted, "\"%s", prefix);
    for (const unsigned char *byte = (const unsigned char *)path; *byte; byte++)
        buffer_printf(&quoted,
                      *byte == '"' || *byte == '\\'  ? "\\%c"
                      : *byte < ' ' || *byte >= 0x7f ? "\\%03o"
                                                     : "%c",
                      *byte);
    buffer_add_text(&quoted, "\"");
    return quoted.bytes;
}

/* Tabs stay. NUL bytes would end the text that text_escape sees. */
static void add_escaped(struct buffer *out, const char *bytes, size_t size)
{
    scoped_arena arena = {0};
    const char *rest = arena_strndup(&arena, bytes, size), *end = rest + size;
    while (rest < end) {
        size_t run = strcspn(rest, "\t");
        buffer_add_text(out, text_escape(&arena, arena_strndup(&arena, rest, run)));
        if (rest + run < end)
            buffer_add_text(out, rest[run] ? "\t" : "\\x00");
        rest += run + 1;
    }
}

static void put_line(struct printer *printer, const char *colour, const char *bytes, size_t size)
{
    bool coloured = printer->style.colour && *colour;
    buffer_add_text(printer->out, coloured ? colour : "");
    buffer_add_text(printer->out, printer->margin);
    if (printer->style.terminal)
        add_escaped(printer->out, bytes, size);
    else
        buffer_add(printer->out, bytes, size);
    buffer_add_text(printer->out, coloured ? RESET "\n" : "\n");
}

PRINTF_LIKE(3) static void put(struct printer *printer, const char *colour, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *line = arena_vprintf(printer->arena, format, arguments);
    va_end(arguments);
    put_line(printer, colour, line, strlen(line));
}

/* The only modes that git knows. */
static unsigned git_mode(mode_t mode)
{
    return S_ISLNK(mode) ? S_IFLNK : !S_ISREG(mode) ? 0 : S_IFREG | (mode & S_IXUSR ? 0755 : 0644);
}

static void put_hunks(struct printer *printer, const struct hunks *hunks)
{
    for (const char *line = hunks->text, *end; line < hunks->text + hunks->size; line = end + 1) {
        end = memchr(line, '\n', (size_t)(hunks->text + hunks->size - line));
        const char *colour = *line == '+'   ? GREEN
                             : *line == '-' ? RED
                             : *line == '@' ? CYAN
                                            : PLAIN;
        put_line(printer, colour, line, (size_t)(end - line));
    }
}

static void put_file(struct printer *printer, const char *path, unsigned before, unsigned after,
                     const struct hunks *hunks)
{
    if (before == after && !hunks->text && !hunks->binary)
        return;
    const char *from = quote(printer, "a/", path), *to = quote(printer, "b/", path);
    put(printer, BOLD, "diff --git %s %s", from, to);
    if (!before || !after) {
        put(printer, BOLD, "%s file mode %o", before ? "deleted" : "new", before | after);
    } else if (before != after) {
        put(printer, BOLD, "old mode %o", before);
        put(printer, BOLD, "new mode %o", after);
    }
    /* Without the mode, git would take a link for a file. */
    const char *index = hunks->index ? hunks->index : "0000000..0000000";
    if (before == after)
        put(printer, BOLD, "index %s %o", index, after);
    else if (hunks->index)
        put(printer, BOLD, "index %s", index);

    from = before ? from : "/dev/null";
    to = after ? to : "/dev/null";
    if (hunks->binary && (printer->style.terminal || *printer->margin || !hunks->text)) {
        put(printer, YELLOW, "Binary files %s and %s differ", from, to);
    } else if (hunks->text) {
        if (!hunks->binary) {
            put(printer, BOLD, "--- %s", from);
            put(printer, BOLD, "+++ %s", to);
        }
        put_hunks(printer, hunks);
    }
}

static void put_change(struct printer *printer, const struct change *change)
{
    unsigned before = git_mode(change->before.mode), after = git_mode(change->after.mode);
    put_file(printer, change->path, before, changes_type(change) ? 0 : after, &change->hunks[0]);
    if (changes_type(change))
        put_file(printer, change->path, 0, after, &change->hunks[1]);
}

static bool is_shown(const struct change *change)
{
    return change->selected && change_counts(change);
}

/* Why the patch does not tell the whole of a change, or NULL. */
static const char *beyond_patch(struct arena *arena, const struct change *change)
{
    mode_t before = change->before.mode, after = change->after.mode;
    unsigned permissions = after & ALLPERMS;
    if (change->oversized)
        return arena_printf(arena, "%s, too large to show (%s)", change_verb(change),
                            format_rough_size(arena, MAX(change->before.size, change->after.size)));
    if (!before != !after && !is_blob(before | after))
        return arena_printf(arena, "%s %s", change_verb(change), type_name(before | after));
    if (before && after && (before & S_IFMT) != (after & S_IFMT) && !changes_type(change))
        return arena_printf(arena, "%s replaced by a %s", type_name(before), type_name(after));

    /* Either usual umask gives modes that a reader of the patch would expect. */
    bool usual =
        (after & ~S_IWGRP) == git_mode(after) && (!before || git_mode(before) != git_mode(after));
    if (after && after != before && !S_ISLNK(after) && !usual)
        return arena_printf(arena, "mode %03o", permissions);
    return NULL;
}

static void put_warnings(struct printer *printer, const struct changes *changes)
{
    const char *held_at = "";
    each (change, &changes->list) {
        if (change->selected && change->conflict)
            put(printer, RED, "conflict: %s (also changed on the host)",
                quote(printer, "", change->path));
        if (!is_shown(change) || change->class != CHANGE_HELD || same(change->held_at, held_at))
            continue;
        held_at = change->held_at;
        put(printer, YELLOW, "held back unless named: %s (%s)", quote(printer, "", held_at),
            change->held_for);
    }
    each (path, &changes->skipped)
        put(printer, YELLOW, "never applied: %s (a socket or device)", quote(printer, "", *path));
}

/* Names the first few of the outermost places, which is mostly enough to see what they are. */
static void put_summary(struct printer *printer, const struct changes *changes,
                        enum change_class class, const char *title, const char *fate)
{
    enum { MOST_PLACES = 5 };
    uint64_t bytes = 0;
    string_list places = {0};
    size_t files = 0, conflicts = 0;
    each (change, &changes->list) {
        if (change->class != class || change->selected || !change_counts(change))
            continue;
        files++;
        bytes += change->after.size;
        conflicts += change->conflict;
        if (places.count > MOST_PLACES)
            continue;
        const char *path = change->path, *slash = strchrnul(path, '/');
        const char *place = quote(
            printer, "", arena_strndup(printer->arena, path, (size_t)(slash - path) + !!*slash));
        if (list_has(&places, place))
            continue;
        place = places.count < MOST_PLACES ? place : "...";
        *list_push(printer->arena, &places) = place;
    }
    if (files)
        put(printer, CYAN, "%s: %s, %s, in %s (%s%s)", title,
            count_of(printer->arena, files, "change"), format_rough_size(printer->arena, bytes),
            text_join(printer->arena, &places, " "),
            conflicts ? arena_printf(printer->arena, "%zu in conflict; ", conflicts) : "", fate);
}

static void put_stat(struct printer *printer, const struct changes *changes)
{
    size_t count = 0, insertions = 0, deletions = 0;
    each (change, &changes->list) {
        if (!is_shown(change))
            continue;
        const char *detail = beyond_patch(printer->arena, change);
        if (change->hunks[0].binary || change->hunks[1].binary)
            detail = "binary";
        else if (change->insertions || change->deletions)
            detail =
                arena_printf(printer->arena, "+%zu -%zu", change->insertions, change->deletions);
        else if (!detail && change->before.mode && change->after.mode && !change->secret)
            detail = arena_printf(printer->arena, "mode %03o", change->after.mode & ALLPERMS);
        put(printer,
            !change->before.mode  ? GREEN
            : !change->after.mode ? RED
                                  : PLAIN,
            "%-8s  %s%s%s", change_verb(change), quote(printer, "", change->path),
            detail ? " | " : "", detail ? detail : "");
        count++;
        insertions += change->insertions;
        deletions += change->deletions;
    }
    put(printer, BOLD, "%s, %s, %s", count_of(printer->arena, count, "change"),
        count_of(printer->arena, insertions, "insertion"),
        count_of(printer->arena, deletions, "deletion"));
}

/* `git apply` refuses a whole patch for one path in a git folder, so those become comments. */
static void put_files(struct printer *printer, const struct changes *changes, bool in_git)
{
    each (change, &changes->list) {
        if (!is_shown(change) || change->secret || change->oversized ||
            (in_git_folder(change->path) != NULL) != in_git)
            continue;
        /* Every new repository has a dozen of these, and git runs none. */
        if (!in_git || !ends_with(change->path, ".sample"))
            put_change(printer, change);
    }
}

void patch_write(struct buffer *out, const struct changes *changes, struct patch_style style)
{
    scoped_arena arena = {0};
    struct printer printer = {out, &arena, style, "# "};
    put_warnings(&printer, changes);
    put_summary(&printer, changes, CHANGE_IGNORED, "ignored", "applied only with --ignored");
    put_summary(&printer, changes, CHANGE_GIT_DATA, "git's data", "applied with the rest");
    if (style.stat) {
        printer.margin = "";
        put_stat(&printer, changes);
        return;
    }

    each (change, &changes->list) {
        bool noted = is_shown(change) && !change->secret && !in_git_folder(change->path);
        const char *note = noted ? beyond_patch(&arena, change) : NULL;
        if (note)
            put(&printer, CYAN, "%s: %s", quote(&printer, "", change->path), note);
    }
    put_files(&printer, changes, true);
    printer.margin = "";
    put_files(&printer, changes, false);
}
