#include "store/draft/layer.h"

#include <fcntl.h>

#include "base/path.h"
#include "spec/units.h"
#include "store/draft/content.h"

/* Reading more would hold up the end of a run. */
#define LARGEST_DIGESTED (64 * MIB)

bool layer_open(struct layer *layer, struct store *store, struct arena *arena, struct error *error)
{
    *layer = (struct layer){store, arena, .host = {-1, -1}, .files = {-1, -1}};
    if (!tree_open(&layer->host, AT_FDCWD, store->workspace))
        return fail_errno(error, "open %s", store->workspace);
    if (!tree_open(&layer->files, store->dir, "files"))
        return fail_errno(error, "open %s/files", store->path);
    if (!records_load(&layer->bases, arena, store->dir, "bases", error) ||
        !records_load(&layer->hidden, arena, store->dir, "hidden", error))
        return fail_hint(error, "its files are in %s/files", store->path);
    return true;
}

void layer_close(struct layer *layer)
{
    if (!layer->store)
        return;
    tree_close(&layer->host);
    tree_close(&layer->files);
}

bool layer_save(struct layer *layer, struct error *error)
{
    if (layer->unsaved && !records_save(&layer->bases, layer->store->dir, "bases", error))
        return false;
    layer->unsaved = false;
    return true;
}

bool is_whiteout(const struct stat *status)
{
    return S_ISCHR(status->st_mode) && status->st_rdev == 0;
}

bool layer_look(struct layer *layer, const char *path, struct sides *sides, struct error *error)
{
    if (!tree_look(&layer->files, path, &sides->ours))
        return fail_errno(error, "look at the draft's %s", path);
    if (!tree_look(&layer->host, path, &sides->host))
        return fail_errno(error, "look at %s", path);
    bool carried = is_carried(sides->ours.st_mode);
    sides->skipped = sides->ours.st_mode && !carried && !is_whiteout(&sides->ours);
    if (!carried)
        sides->ours = (struct stat){0};
    return true;
}

bool layer_list(const struct layer *layer, const struct tree *tree, const char *dir,
                string_list *names, struct error *error)
{
    return tree_list(tree, layer->arena, dir, names) ||
           fail_errno(error, "list %s%s", tree == &layer->files ? "the draft's " : "",
                      *dir ? dir : ".");
}

struct record layer_base(struct layer *layer, const char *path, const struct stat *host,
                         bool digest)
{
    struct record base = {.path = path, .mode = carried_mode(host)};
    if (!base.mode || S_ISDIR(base.mode))
        return base;

    base.stamp = file_stamp(host);
    /* The ctime of a file with several names moves whenever one of them comes or goes. */
    struct stat after;
    if ((digest || host->st_nlink > 1) && (uint64_t)host->st_size <= LARGEST_DIGESTED &&
        content_digest(&layer->host, path, base.mode, &base.content) &&
        tree_look(&layer->host, path, &after) && file_stamp(&after) == base.stamp)
        base.flags = RECORD_DIGEST;
    return base;
}

string_list hidden_paths(const struct plan *plan, struct arena *arena)
{
    string_list paths = {0};
    each (hidden, &plan->hidden) {
        const char *path = path_below(*hidden, plan->workspace);
        if (path && *path)
            *list_push(arena, &paths) = path;
    }
    return paths;
}
