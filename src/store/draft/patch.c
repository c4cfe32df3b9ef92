#include "store/draft/patch.h"
#include "base/minmax.h"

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

static void put_file(struct printer *printer, const char *old_path, const char *path,
                     unsigned before, unsigned after, const struct hunks *hunks)
{
    bool differs = hunks->text || hunks->binary;
    if (before == after && !differs && old_path == path)
        return;
    const char *from = quote(printer, "a/", old_path), *to = quote(printer, "b/", path);
    put(printer, BOLD, "diff --git %s %s", from, to);
    if (!before || !after) {
        put(printer, BOLD, "%s file mode %o", before ? "deleted" : "new", before | after);
    } else if (before != after) {
        put(printer, BOLD, "old mode %o", before);
        put(printer, BOLD, "new mode %o", after);
    }
    if (old_path != path) {
        put(printer, BOLD, "rename from %s", quote(printer, "", old_path));
        put(printer, BOLD, "rename to %s", quote(printer, "", path));
    }
    /* Without the mode, git would take a link for a file. */
    const char *index = hunks->index ? hunks->index : "0000000..0000000";
    if (before == after && differs)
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

/* The change that has the host's side of this one. */
static const struct change *origin_of(const struct change *change)
{
    return is_renamed(change->moved_from) ? change->moved_from : change;
}

/*
 * A patch knows no directories, and `git apply` fails where an empty one is left in a file's way.
 * It does remove the directory of a submodule, so these pass for that.
 */
static void put_empty_directories(struct printer *printer, const struct change *change)
{
    for (size_t i = 1; S_ISDIR(change->before.mode) && i <= change->inner; i++)
        if (S_ISDIR(change[i].before.mode) && !change[i].inner && change[i].selected)
            put_file(printer, change[i].path, change[i].path, S_IFDIR | S_IFLNK, 0,
                     &(struct hunks){0});
}

static void put_change(struct printer *printer, const struct change *change)
{
    const struct change *old = origin_of(change);
    unsigned before = git_mode(old->before.mode), after = git_mode(change->after.mode);
    put_file(printer, old->path, change->path, before, changes_type(change) ? 0 : after,
             &change->hunks[0]);
    if (changes_type(change))
        put_file(printer, change->path, change->path, 0, after, &change->hunks[1]);
    if (after)
        put_empty_directories(printer, change);
}

static bool is_shown(const struct change *change)
{
    return change->selected && change_counts(change) && !(change->unseen && !change->after.mode) &&
           !change->too_deep && !is_renamed(change);
}

/* Why the patch does not tell the whole of a change, or NULL. */
static const char *beyond_patch(struct arena *arena, const struct change *change)
{
    mode_t before = origin_of(change)->before.mode, after = change->after.mode;
    unsigned permissions = after & ALLPERMS;
    if (change->oversized)
        return arena_printf(
            arena, "%s, too large to show (%s)",
            origin_of(change) != change
                ? arena_printf(arena, "renamed from %s", text_quote(arena, origin_of(change)->path))
                : change_verb(change),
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
            put(printer, RED, "conflict: %s (%s)", quote(printer, "", change->path),
                change->unseen && !change->after.mode ? "new on the host, and never deleted"
                                                      : "also changed on the host");
        if (change->too_deep)
            put(printer, YELLOW, "never applied: %s... (too deep)",
                quote(printer, "",
                      arena_strndup(printer->arena, change->path, SHOWN_OF_DEEP_PATH)));
        if (is_shown(change) && change->has_nul)
            put(printer, RED, "%s: has NUL bytes, so git would show it as binary",
                quote(printer, "", change->path));
        else if (is_shown(change) && change->after.mode && !printer->style.stat &&
                 (change->hunks[0].binary || change->hunks[1].binary))
            put(printer, YELLOW, "%s: binary, so it cannot be read here",
                quote(printer, "", change->path));
        if (!change->selected || !change_counts(change) || change->class != CHANGE_HELD ||
            same(change->held_at, held_at))
            continue;
        held_at = change->held_at;
        put(printer, YELLOW, "held back unless named: %s (%s)", quote(printer, "", held_at),
            change->held_for);
    }
    each (path, &changes->skipped)
        put(printer, YELLOW, "never applied: %s (a socket or device)", quote(printer, "", *path));
    if (changes->top_mode)
        put(printer, YELLOW, "never applied: mode %03o of the workspace itself",
            changes->top_mode & ALLPERMS);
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

/* Commits can hold what the files do not, so a reader must know that there are some. */
static void put_refs(struct printer *printer, const struct changes *changes)
{
    enum { MOST_REFS = 8 };
    string_list refs = {0};
    each (change, &changes->list) {
        const char *rest = change->class == CHANGE_GIT_DATA ? in_git_folder(change->path) : "";
        if (refs.count > MOST_REFS || S_ISDIR(change->before.mode | change->after.mode) ||
            !(starts_with(rest, "refs/") || same(rest, "HEAD") || same(rest, "packed-refs")))
            continue;
        const char *ref = refs.count < MOST_REFS ? quote(printer, "", change->path) : "...";
        *list_push(printer->arena, &refs) = ref;
    }
    if (refs.count)
        put(printer, CYAN, "commits are not shown, and these refs change: %s",
            text_join(printer->arena, &refs, " "));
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
        bool renamed = origin_of(change) != change;
        put(printer,
            renamed                ? PLAIN
            : !change->before.mode ? GREEN
            : !change->after.mode  ? RED
                                   : PLAIN,
            "%-8s  %s%s%s%s%s", renamed ? "renamed" : change_verb(change),
            renamed ? quote(printer, "", change->moved_from->path) : "", renamed ? " -> " : "",
            quote(printer, "", change->path), detail ? " | " : "", detail ? detail : "");
        count++;
        insertions += change->insertions;
        deletions += change->deletions;
    }
    put(printer, BOLD, "%s, %s, %s", count_of(printer->arena, count, "change"),
        count_of(printer->arena, insertions, "insertion"),
        count_of(printer->arena, deletions, "deletion"));
}

/* What does not fit a patch is given as comments. */
static void put_files(struct printer *printer, const struct changes *changes, bool fitting)
{
    each (change, &changes->list) {
        if (!is_shown(change) || change->secret || change->oversized ||
            fits_patch(change) != fitting)
            continue;
        /* Every new repository has a dozen of these, and git runs none. */
        if (fitting || !ends_with(change->path, ".sample"))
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
    put_refs(&printer, changes);
    if (style.stat) {
        printer.margin = "";
        put_stat(&printer, changes);
        return;
    }

    each (change, &changes->list) {
        if (!change->selected || change->secret || in_git_folder(change->path))
            continue;
        const char *path = change->path;
        const char *note = is_shown(change) ? beyond_patch(&arena, change) : NULL;
        mode_t mode = change->after.mode;
        if (note)
            put(&printer, CYAN, "%s: %s", quote(&printer, "", path), note);
        if (S_ISDIR(mode) && !S_ISDIR(change->before.mode) && (mode & ALLPERMS & ~S_IWGRP) != 0755)
            put(&printer, CYAN, "%s: mode %03o", quote(&printer, "", path), mode & ALLPERMS);
    }
    put_files(&printer, changes, false);
    printer.margin = "";
    put_files(&printer, changes, true);
}
