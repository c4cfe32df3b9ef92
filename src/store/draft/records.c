#include "store/draft/records.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "store/draft/side.h"

static bool is_plain_path(const char *path)
{
    for (;; path++) {
        size_t size = strcspn(path, "/");
        if (size <= 2 && strspn(path, ".") == size)
            return false;
        path += size;
        if (!*path)
            return true;
    }
}

static bool parse_record(struct record *record, const char *text)
{
    uint64_t numbers[4];
    for (size_t i = 0; i < COUNT(numbers); i++) {
        size_t digits = strspn(text, "0123456789abcdef");
        if (digits < 1 || digits > 16 || text[digits] != ' ')
            return false;
        numbers[i] = strtoull(text, NULL, 16);
        text += digits + 1;
    }
    *record = (struct record){text, numbers[0], numbers[1], numbers[2], numbers[3]};
    return is_plain_path(text);
}

bool records_parse(record_list *records, struct arena *arena, const char *text, size_t size)
{
    *records = (record_list){0};
    if (size && text[size - 1] != '\0')
        return false;
    for (const char *at = text, *last = ""; at < text + size; at += strlen(at) + 1) {
        struct record *record = list_push(arena, records);
        if (!parse_record(record, at) || path_order(last, record->path) >= 0)
            return false;
        last = record->path;
    }
    return true;
}

bool records_load(record_list *records, struct arena *arena, int dir, const char *name,
                  struct error *error)
{
    size_t size = 0;
    const char *text = read_file(arena, dir, name, MAX_RECORDS_SIZE, &size);
    if (!text && errno != ENOENT)
        return fail_errno(error, "read the draft's list of %s", name);
    if (!records_parse(records, arena, text ? text : "", size))
        return fail(error, "the draft's list of %s is damaged", name);
    return true;
}

bool records_save(const record_list *records, int dir, const char *name, struct error *error)
{
    scoped_arena arena = {0};
    struct buffer text = {.arena = &arena};
    each (record, records) {
        buffer_printf(&text, "%x %x %" PRIx64 " %" PRIx64 " ", record->flags, record->mode,
                      record->stamp, record->content);
        buffer_add(&text, record->path, strlen(record->path) + 1);
    }

    scoped_fd fd = openat(dir, "next", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || !write_all(fd, text.bytes, text.size) || close(fd_take(&fd)) < 0 ||
        renameat(dir, "next", dir, name) < 0)
        return fail_errno(error, "write the draft's list of %s", name);
    return true;
}

/* The index of the first record that does not come before `path`. */
static size_t position(const record_list *records, const char *path)
{
    size_t low = 0, high = records->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (path_order(records->items[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct record *records_find(const record_list *records, const char *path)
{
    size_t at = position(records, path);
    return at < records->count && same(records->items[at].path, path) ? &records->items[at] : NULL;
}

bool records_enclose(const record_list *records, const char *path)
{
    char above[LONGEST_PATH + 1];
    if (!records->count)
        return false;
    snprintf(above, sizeof above, "%s", path);
    for (char *slash; !records_find(records, above); *slash = '\0')
        if (!(slash = strrchr(above, '/')))
            return false;
    return true;
}

void records_list(const record_list *records, struct arena *arena, const char *dir,
                  string_list *names)
{
    for (size_t at = position(records, dir); at < records->count; at++) {
        const char *name = records->items[at].path;
        if (*dir && !(name = path_below(name, dir)))
            return;
        if (*name && !strchr(name, '/'))
            *list_push(arena, names) = name;
    }
}

static int by_path(const void *left, const void *right)
{
    return path_order(((const struct record *)left)->path, ((const struct record *)right)->path);
}

bool records_add(record_list *records, struct arena *arena, const string_list *paths,
                 unsigned flags)
{
    string_list missing = {0};
    each (path, paths)
        if (!records_find(records, *path))
            *list_push(arena, &missing) = *path;
    if (!missing.count)
        return false;

    sort_names(&missing);
    each (path, &missing)
        *list_push(arena, records) = (struct record){.path = *path, .flags = flags};
    qsort(records->items, records->count, sizeof *records->items, by_path);
    return true;
}

bool records_equal(const record_list *left, const record_list *right)
{
    if (left->count != right->count)
        return false;
    for (size_t i = 0; i < left->count; i++) {
        const struct record *one = &left->items[i], *other = &right->items[i];
        if (one->flags != other->flags || one->mode != other->mode || one->stamp != other->stamp ||
            one->content != other->content || !same(one->path, other->path))
            return false;
    }
    return true;
}
