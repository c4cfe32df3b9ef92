#include "sandbox/mounts/overlay.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/text.h"
#include "sandbox/mounts/covers.h"
#include "sandbox/mounts/tree.h"

static int open_layer(const char *path)
{
    return open_direct(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
}

/* Kernels before 6.15 take only layers that are attached somewhere. */
static int make_throwaway_layer(struct root *root, uint64_t size)
{
    const char *options = size ? arena_printf(root->arena, "size=%" PRIu64, size) : NULL;
    scoped_fd layer = tree_create("tmpfs", options, MOUNT_WRITABLE);
    struct error unused;
    if (layer < 0 || !root_prepare_for_guards(root, &unused) || !stash_tree(root, layer) ||
        mkdirat(layer, "upper", 0755) < 0 || mkdirat(layer, "work", 0700) < 0)
        return -1;
    return fd_take(&layer);
}

/* The layers are named by descriptor, which also keeps their paths out of the options' syntax. */
#define BY_FD "/proc/self/fd/%d"

int overlay_create(struct root *root, const struct mount *mount)
{
    scoped_fd lower = -1, upper = -1, work = -1, throwaway = -1;
    if ((lower = open_layer(mount->source)) < 0 ||
        (mount->upper && (upper = open_layer(mount->upper)) < 0) ||
        (mount->work && (work = open_layer(mount->work)) < 0) ||
        (!mount->work && mount->flags & MOUNT_WRITABLE &&
         (throwaway = make_throwaway_layer(root, mount->size)) < 0))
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
    if (upper >= 0 && work < 0)
        buffer_printf(&options, "lowerdir=" BY_FD ":" BY_FD, upper, lower);
    else
        buffer_printf(&options, "lowerdir=" BY_FD, lower);
    if (work >= 0)
        buffer_printf(&options, ",upperdir=" BY_FD ",workdir=" BY_FD, upper, work);
    if (throwaway >= 0)
        buffer_printf(&options, ",upperdir=" BY_FD "/upper,workdir=" BY_FD "/work", throwaway,
                      throwaway);
    buffer_printf(&options, ",%s", mount->options ? mount->options : "");
    return tree_create("overlay", buffer_text(&options), mount->flags);
}
