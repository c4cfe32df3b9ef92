#include "plan/autorun.h"

#include <fcntl.h>
#include <strings.h>

#include "base/data.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"

autorun_list autorun_load(struct arena *arena)
{
    autorun_list rows = {0};
    char *rest = arena_strdup(arena, data_text("autorun.list"));
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        char *paths = strsep(&line, "="), *what = strsep(&line, ":");
        for (const char *path; *(path = strsep(&paths, " "));)
            *list_push(arena, &rows) = (struct autorun){path, what + 1, line ? line + 1 : NULL};
    }
    return rows;
}

bool autorun_name_matches(const char *pattern, const char *path)
{
    /* Every run asks this of each row and each name at the top, and most differ at once. */
    if (*pattern != '*' && (*pattern | ' ') != (*path | ' '))
        return false;
    size_t start = strcspn(pattern, "*/");
    if (strncasecmp(pattern, path, start) != 0)
        return false;
    size_t size = strcspn(path, "/");
    if (pattern[start] != '*')
        return size == start;
    size_t end = strcspn(pattern + start + 1, "/");
    return size >= start + end && strncasecmp(pattern + start + 1, path + size - end, end) == 0;
}

/* Where the names that match end in `path`, or NULL. */
static const char *match_start(const char *pattern, const char *path)
{
    while (autorun_name_matches(pattern, path)) {
        pattern = strchrnul(pattern, '/');
        path = strchrnul(path, '/');
        if (!*pattern++)
            return path;
        if (!*path++)
            break;
    }
    return NULL;
}

const struct autorun *autorun_find(const autorun_list *rows, const char *path, const char **end)
{
    const struct autorun *found = NULL;
    for (const char *name = path; name && !found; name = strchr(name, '/'), name += !!name) {
        each (row, rows) {
            const char *matched = match_start(row->path, name);
            if (matched && (!found || matched < *end)) {
                found = row;
                *end = matched;
            }
        }
    }
    return found;
}

/* `path` matches the first name of `pattern`, which is what is left of the row's. */
static void add_files(struct arena *arena, autorun_files *files, const struct autorun *row,
                      const char *pattern, const char *path)
{
    const char *rest = strchrnul(pattern, '/');
    if (!strchr(rest, '*')) {
        *list_push(arena, files) =
            (struct autorun_file){*rest ? path_join(arena, path, rest + 1) : path, row};
        return;
    }
    string_list names = {0};
    list_directory(arena, AT_FDCWD, path, &names);
    each (name, &names)
        if (autorun_name_matches(rest + 1, *name))
            add_files(arena, files, row, rest + 1, path_join(arena, path, *name));
}

autorun_files autorun_files_in(struct arena *arena, const autorun_list *rows, const char *folder,
                               const string_list *names)
{
    autorun_files files = {0};
    each (row, rows)
        for (size_t i = 0; row->why && i < names->count; i++)
            if (autorun_name_matches(row->path, names->items[i]))
                add_files(arena, &files, row, row->path, path_join(arena, folder, names->items[i]));
    return files;
}
