#include "sandbox/mounts/overlay.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/mounts/covers.h"
#include "sandbox/mounts/tree.h"

enum { MAX_JOINED_LAYERS = 12 };

static int open_layer(const char *path)
{
    return open_direct(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
}

/* The root of hutch-bwrap has only what its flags put there, so no stash may stay in it. */
#define LAYER_POINT ".hutch-layer"

static bool attach_layer(struct root *root, const struct mount *mount, int layer)
{
    struct error unused;
    /* There is no new root yet. This mount goes with the old one. */
    if (root->plan->image && same(mount->dest, "/"))
        return tree_attach(layer, AT_FDCWD, path_join(root->arena, mount->layers.items[0], STASH));
    if (root->plan->spec)
        return root_prepare_for_guards(root, &unused) && stash_tree(root, layer);
    return mkdirat(root->base, LAYER_POINT, 0) == 0 && tree_attach(layer, root->base, LAYER_POINT);
}

/* The overlay keeps the layer alive. The base is the current directory. */
static bool detach_layer(const struct root *root)
{
    return root->plan->spec || (umount2(LAYER_POINT, MNT_DETACH) == 0 &&
                                unlinkat(root->base, LAYER_POINT, AT_REMOVEDIR) == 0);
}

/* Kernels before 6.15 take only layers that are attached somewhere. */
static int make_throwaway_layer(struct root *root, const struct mount *mount)
{
    uint64_t size = mount->size;
    const char *options = size ? arena_printf(root->arena, "size=%" PRIu64, size) : NULL;
    scoped_fd layer = tree_create("tmpfs", options, MOUNT_WRITABLE);
    if (layer < 0 || !attach_layer(root, mount, layer) || mkdirat(layer, "upper", 0755) < 0 ||
        mkdirat(layer, "work", 0700) < 0)
        return -1;
    return fd_take(&layer);
}

/* The layers are named by descriptor, which also keeps their paths out of the options' syntax. */
#define BY_FD "/proc/self/fd/%d"

typedef LIST(int) fd_list;

static void close_all(fd_list *fds)
{
    each (fd, fds)
        fd_close(fd);
}

/* Opens the read-only layers, from the bottom up. */
static bool open_lower_layers(struct arena *arena, const struct mount *mount, fd_list *fds)
{
    if ((*list_push(arena, fds) = open_layer(mount->source)) < 0)
        return false;
    each (layer, &mount->layers)
        if ((*list_push(arena, fds) = open_layer(*layer)) < 0)
            return false;
    return !mount->upper || mount->work || (*list_push(arena, fds) = open_layer(mount->upper)) >= 0;
}

/* An option has at most 255 bytes. From Linux 6.8 on, each layer can be an option of its own. */
static void name_lower_layers(struct buffer *options, const fd_list *fds)
{
    bool fits = fds->count <= MAX_JOINED_LAYERS;
    for (size_t i = fds->count; i--;)
        buffer_printf(options,
                      !fits           ? ",lowerdir+=" BY_FD
                      : options->size ? ":" BY_FD
                                      : "lowerdir=" BY_FD,
                      fds->items[i]);
}

int overlay_create(struct root *root, const struct mount *mount)
{
    __attribute__((cleanup(close_all))) fd_list lower = {0};
    scoped_fd upper = -1, work = -1, throwaway = -1;
    if (!open_lower_layers(root->arena, mount, &lower) ||
        (mount->work &&
         ((upper = open_layer(mount->upper)) < 0 || (work = open_layer(mount->work)) < 0)) ||
        (!mount->work && mount->flags & MOUNT_WRITABLE &&
         (throwaway = make_throwaway_layer(root, mount)) < 0))
        return -1;

    /* What is written there takes memory, and counts as any scratch mount's does. */
    struct sandbox *handles = root->handles;
    if (mount->flags & MOUNT_SCRATCH) {
        errno = EMFILE;
        int copy = handles->scratch_count < MAX_SCRATCH ? fcntl(throwaway, F_DUPFD_CLOEXEC, 3) : -1;
        if (copy < 0)
            return -1;
        handles->scratch[handles->scratch_count++] = copy;
    }

    struct buffer options = {.arena = root->arena};
    name_lower_layers(&options, &lower);
    if (work >= 0)
        buffer_printf(&options, ",upperdir=" BY_FD ",workdir=" BY_FD, upper, work);
    if (throwaway >= 0)
        buffer_printf(&options, ",upperdir=" BY_FD "/upper,workdir=" BY_FD "/work", throwaway,
                      throwaway);
    buffer_printf(&options, ",%s", mount->options ? mount->options : "");
    scoped_fd tree = tree_create("overlay", buffer_text(&options), mount->flags);
    return tree >= 0 && (throwaway < 0 || detach_layer(root)) ? fd_take(&tree) : -1;
}

int overlay_create_root(struct root *root, const char *prepared)
{
    struct mount mount = *root->plan->image;
    mount.layers = (string_list){&prepared, 1};
    return overlay_create(root, &mount);
}
