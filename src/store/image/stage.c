#include "store/image/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/sha.h"
#include "base/text.h"
#include "store/draft/side.h"
#include "store/image/image.h"
#include "store/image/layer.h"

static const char *in(const struct image_stage *stage, const char *top, const char *kind,
                      const char *name)
{
    return arena_printf(stage->arena, "%s/%s/%s", top, kind, name);
}

bool image_stage_open(struct image_stage *stage, struct arena *arena, const char *store,
                      struct error *error)
{
    static const char *const folders[] = {"layers", "trees", "names", "tmp"};
    *stage = (struct image_stage){arena, store, .lock = image_store_lock(arena, store, error)};
    if (stage->lock < 0)
        return false;
    /* If nobody else is at work, whatever lies there is from a hutch that was killed. */
    if (flock(stage->lock, LOCK_EX | LOCK_NB) == 0)
        remove_all(AT_FDCWD, path_join(arena, store, "tmp"));
    bool made = flock(stage->lock, LOCK_SH) == 0;
    for (size_t i = 0; i < COUNT(folders); i++)
        made = made && make_directories(AT_FDCWD, path_join(arena, store, folders[i]), 0755);
    stage->path = made ? mkdtemp(arena_printf(arena, "%s/tmp/XXXXXX", store)) : NULL;
    return (stage->path && mkdir(path_join(arena, stage->path, "layers"), 0755) == 0) ||
           fail_errno(error, "write to %s", store);
}

void image_stage_close(struct image_stage *stage)
{
    if (stage->path)
        remove_all(AT_FDCWD, stage->path);
    fd_close(&stage->lock);
}

const char *image_stage_find(const struct image_stage *stage, const char *id)
{
    const char *stored = in(stage, stage->store, "layers", id);
    const char *staged = in(stage, stage->path, "layers", id);
    return access(stored, F_OK) == 0 ? stored : access(staged, F_OK) == 0 ? staged : NULL;
}

bool image_stage_add(const struct image_stage *stage, const char *folder, const char *id,
                     const char *blob, struct error *error)
{
    return ((!blob || symlink(blob, path_join(stage->arena, folder, "blob")) == 0) &&
            rename(folder, in(stage, stage->path, "layers", id)) == 0) ||
           fail_errno(error, "write to %s", stage->store);
}

static string_list layers_in(const struct image_stage *stage, const char *top)
{
    string_list ids = {0};
    list_directory(stage->arena, AT_FDCWD, path_join(stage->arena, top, "layers"), &ids);
    return ids;
}

string_list image_stage_known(const struct image_stage *stage)
{
    struct arena *arena = stage->arena;
    string_list ids = layers_in(stage, stage->store), digests = {0};
    each (id, &ids) {
        const char *link = path_join(arena, in(stage, stage->store, "layers", *id), "blob");
        const char *blob = read_link(arena, AT_FDCWD, link);
        *list_push(arena, &digests) = *id;
        if (blob && !strchr(blob, '/'))
            *list_push(arena, &digests) = blob;
    }
    return digests;
}

static const char *id_of(struct arena *arena, const json_t *record)
{
    enum { ID_SIZE = 16 };
    unsigned char hash[SHA256_SIZE];
    char *text = json_dumps(record, JSON_COMPACT | JSON_SORT_KEYS);
    sha_hash("", 0, text, text ? strlen(text) : 0, sizeof hash, hash);
    free(text);
    struct buffer id = {.arena = arena};
    for (size_t i = 0; i < ID_SIZE; i++)
        buffer_printf(&id, "%02x", hash[i]);
    return buffer_text(&id);
}

static bool apply_layers(const struct image_stage *stage, struct image *image, int root,
                         struct error *error)
{
    struct arena *arena = stage->arena;
    image->bytes = image->tree_bytes = 0;
    each (id, &image->layers) {
        const char *layer = image_stage_find(stage, *id) ?: "";
        struct layer_size size = {0};
        if (!layer_apply(layer, root, &size, error))
            return fail_within(error, "layer %td", id - image->layers.items + 1);
        image->bytes += size.bytes;
        image->tree_bytes += size.folder_bytes;
        if (symlink(arena_printf(arena, "%" PRIu64, size.bytes), path_join(arena, layer, "size")) &&
            errno != EEXIST)
            return fail_errno(error, "write to %s", stage->store);
    }
    return true;
}

/* Another hutch may have got there first, with the same content. */
static bool move_in(const char *from, const char *to)
{
    return rename(from, to) == 0 || errno == EEXIST || errno == ENOTEMPTY;
}

static bool add_tree(const struct image_stage *stage, struct image *image, json_t *record,
                     struct error *error)
{
    struct arena *arena = stage->arena;
    const char *tree = path_join(arena, stage->path, "tree"), *top = path_join(arena, tree, "root");
    scoped_fd root =
        make_directories(AT_FDCWD, top, 0755) ? open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (root < 0)
        return fail_errno(error, "write to %s", stage->store);
    if (!apply_layers(stage, image, root, error))
        return false;

    json_object_set_new(record, "bytes", json_integer((json_int_t)image->bytes));
    json_object_set_new(record, "tree_bytes", json_integer((json_int_t)image->tree_bytes));
    /* After a power cut, no name may lead to files that never reached the disk. */
    bool added = json_dump_file(record, path_join(arena, tree, "record"), JSON_COMPACT) == 0 &&
                 syncfs(root) == 0;
    string_list staged = layers_in(stage, stage->path);
    each (id, &staged)
        added = added && move_in(in(stage, stage->path, "layers", *id),
                                 in(stage, stage->store, "layers", *id));
    return (added && move_in(tree, in(stage, stage->store, "trees", image->id))) ||
           fail_errno(error, "write to %s", stage->store);
}

bool image_stage_publish(const struct image_stage *stage, struct image *image, struct error *error)
{
    struct arena *arena = stage->arena;
    json_auto_t *record = image_record(image);
    struct image present;
    image->id = id_of(arena, record);
    if (image_read(&present, arena, stage->store, image->id, error))
        image->bytes = present.bytes;
    else if (error->code != ENOENT || !add_tree(stage, image, record, error))
        return false;

    const char *link = path_join(arena, stage->path, "name");
    return (symlink(in(stage, "..", "trees", image->id), link) == 0 &&
            rename(link, image_link(arena, stage->store, image->name)) == 0) ||
           fail_errno(error, "write to %s", stage->store);
}
