/*
 * What one run leaves for the next, in a file that no sandbox sees. `known` is a wall: a command
 * cannot uncover a secret by making the next search stop short of it. The rest only saves time.
 */
#pragma once

#include "base/table.h"
#include "base/text.h"
#include "workspace/git/formats/index.h"
#include "workspace/git/formats/reader.h"

/* Each name in `names` follows one of these letters, and ends with a NUL. */
enum { NAME_FOLDER = 'd', NAME_SECRET = 's', NAME_REPOSITORY = 'g', NAME_DOT = '.' };

void add_record(struct buffer *out, char kind, const char *text);

/* What the search needs from a folder. It holds for as long as the stamp does. */
struct folder_record {
    const char *path; /* from the workspace */
    struct stamp stamp;
    uint32_t subfolder_count; /* `names` may have only the first ones */
    struct reader names;
};

typedef LIST(const struct folder_record *) folder_list;

/* What every run needs from an index. */
struct index_record {
    const char *dir;
    struct stamp stamp;
    entry_list entries;
};

struct memory {
    string_list known; /* from the workspace: the secrets and nested .git that were guarded */
    folder_list folders;
    LIST(struct index_record) indexes;
    struct table folders_by_path, indexes_by_dir; /* filled by memory_parse */
};

/* Bytes that are damaged give an empty memory. It points into them. */
struct memory memory_parse(struct arena *arena, const char *bytes, size_t size);

bool memory_load(struct memory *memory, struct arena *arena, const char *path);

/* The bytes that memory_parse reads back. */
const char *memory_format(const struct memory *memory, struct arena *arena, size_t *size);

/* Replaces the file in one step. */
bool memory_store(const char *path, const char *bytes, size_t size);

/*
 * A mark says that the file at a host path was hidden from some run. It belongs to no workspace,
 * since a submodule is seen from two.
 */
bool mark_is_set(const char *state_dir, const char *path);
bool mark_set(const char *state_dir, const char *path);
void mark_clear(const char *state_dir, const char *path);
