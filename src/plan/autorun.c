#include "plan/autorun.h"

#include <strings.h>

#include "base/data.h"
#include "base/text.h"

autorun_list autorun_load(struct arena *arena)
{
    autorun_list rows = {0};
    char *rest = arena_strdup(arena, data_text("autorun.list"));
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        char *file = strsep(&line, " "), *name = strsep(&file, "/"), *what = strsep(&line, ":");
        *list_push(arena, &rows) =
            (struct autorun){name, file ? file : "", what, line ? line + 1 : NULL};
    }
    return rows;
}

bool autorun_matches(const struct autorun *row, const char *name, size_t size)
{
    bool any_start = row->name[0] == '*';
    const char *end = row->name + any_start;
    size_t end_size = strlen(end);
    return (any_start ? size >= end_size : size == end_size) &&
           strncasecmp(name + size - end_size, end, end_size) == 0;
}

const struct autorun *autorun_find(const autorun_list *rows, const char *name, size_t size)
{
    each (row, rows)
        if (autorun_matches(row, name, size))
            return row;
    return NULL;
}
