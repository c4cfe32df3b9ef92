/*
 * What one run leaves for the next, in a file that no sandbox sees. `known` and `written` decide
 * what is hidden. The rest saves time.
 */
#pragma once

#include "base/table.h"
#include "base/text.h"
#include "workspace/git/formats/index.h"
#include "workspace/git/formats/reader.h"

/* What the search needs from a folder, as it lies in the file. It holds while the stamp does. */
struct __attribute__((packed)) folder_record {
    struct stamp stamp;  /* zero if the folder must be read again */
    uint64_t subfolders; /* a digest of their names */
    uint32_t size;       /* of `text` */
    uint8_t depth;       /* how many levels below it are searched */
    uint8_t rank;        /* its subfolders are searched in the order of this */
    bool is_first : 1;   /* it has a manifest, or something that the search looks for */
    bool is_partial : 1; /* some of its subfolders have no record */
    bool is_closed : 1;  /* it cannot be listed, but the command could change that */
    char text[];         /* its path from the root, a NUL, and then names: see add_record */
};
typedef LIST(struct folder_record *) folder_list;

struct searched_tree {
    const char *root;
    uint8_t depth;
    bool is_used; /* by this run */
    folder_list folders;
};

/* What every run needs from an index. */
struct index_record {
    const char *dir;
    struct stamp stamp;
    entry_list entries;
};

/* A file with a secret's name, as a job left it. */
struct written_file {
    const char *path;
    struct stamp stamp;
};

struct memory {
    string_list known; /* from the workspace: the secrets and nested .git that were guarded */
    LIST(struct written_file) written;
    LIST(struct searched_tree) trees;
    LIST(struct index_record) indexes;

    /* Filled by memory_parse. */
    struct table indexes_by_dir, written_by_path;
    const char *bytes;
    size_t size;
};

/* Appends a letter that says what the text is, the text, and a NUL. */
void add_record(struct buffer *out, char kind, const char *text);

/* Bytes that are damaged give an empty memory. It points into them, and a search changes them. */
struct memory memory_parse(struct arena *arena, const char *bytes, size_t size);

bool memory_load(struct memory *memory, struct arena *arena, const char *path);

/* The bytes that memory_parse reads back. */
const char *memory_format(const struct memory *memory, struct arena *arena, size_t *size);

/* Replaces the file in one step. */
bool memory_store(const char *path, const char *bytes, size_t size);
