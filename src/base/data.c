#include "base/data.h"

#include "base/text.h"

const char *data_text(const char *name)
{
    for (const struct data_file *file = data_files; file->name; file++)
        if (same(file->name, name))
            return file->text;
    return NULL;
}

row_list data_rows(struct arena *arena, const char *name)
{
    row_list rows = {0};
    string_list lines = text_split(arena, data_text(name), "\n");
    each (line, &lines)
        *list_push(arena, &rows) = text_split(arena, *line, " ");
    return rows;
}
