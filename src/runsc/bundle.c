/* The OCI bundle. The sandbox's own mounts are the walls, and it only tells gVisor of them. */
#include <fcntl.h>
#include <jansson.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "runsc/host.h"
#include "sandbox/mounts/tree.h"

/* One of gVisor's mounts. It shows all that the sandbox has at and below `dest`. */
struct guest_mount {
    const char *dest;
    unsigned long flags; /* ST_RDONLY and ST_NOEXEC */

    /*
     * The host's files can be written here. gVisor must look each up anew, or it would go on using
     * one by the way that it had before a guard was put on it.
     */
    bool is_uncached;
};
typedef LIST(struct guest_mount) guest_mount_list;

static bool read_flags(const char *path, unsigned long *flags)
{
    struct stat status;
    struct statvfs system;
    if (lstat(path, &status) < 0 || !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) ||
        statvfs(path, &system) < 0)
        return false;
    *flags = system.f_flag & (ST_RDONLY | ST_NOEXEC);
    return true;
}

/*
 * gVisor has to know where programs cannot be mapped and where files can be written. It puts its
 * own on /dev and on an empty /tmp. A guard gets no mount, since the host may replace its file.
 */
static bool needs_own_mount(const guest_mount_list *mounts, struct guest_mount mount)
{
    const struct guest_mount *above = &mounts->items[mounts->count - 1];
    while (!path_within(mount.dest, above->dest))
        above--;
    return (above->flags ^ mount.flags) & ST_NOEXEC || above->flags & ~mount.flags & ST_RDONLY ||
           mount.is_uncached > above->is_uncached || same(mount.dest, "/tmp") ||
           (above == mounts->items && path_within(mount.dest, "/dev"));
}

/* The first is the root. */
static guest_mount_list list_mounts(const struct plan *plan, struct arena *arena)
{
    guest_mount_list mounts = {0};
    *list_push(arena, &mounts) = (struct guest_mount){"/"};
    read_flags("/", &mounts.items[0].flags);
    each (planned, &plan->mounts) {
        enum mount_kind kind = planned->kind;
        struct guest_mount mount = {planned->dest};
        if ((kind != MOUNT_BIND && kind != MOUNT_TMPFS && kind != MOUNT_OVERLAY &&
             kind != MOUNT_THAW) ||
            planned->is_covered || same(mount.dest, "/") || !read_flags(mount.dest, &mount.flags))
            continue;
        mount.is_uncached = kind != MOUNT_TMPFS && !(mount.flags & ST_RDONLY);
        if (needs_own_mount(&mounts, mount))
            *list_push(arena, &mounts) = mount;
    }
    return mounts;
}

/* runsc follows links to a source, and another sandbox may be planting one. So it gets a copy. */
static bool copy_mount(const struct guest_mount *mount, const char *name, struct arena *arena)
{
    struct stat status;
    scoped_fd source =
        open_direct(AT_FDCWD, arena_printf(arena, STAGE_ROOT "%s", mount->dest), O_PATH, 0);
    scoped_fd tree = source < 0 ? -1 : tree_clone(source, "", MOUNT_WRITABLE | MOUNT_DEVICES);
    return tree >= 0 && fstat(tree, &status) == 0 &&
           (S_ISDIR(status.st_mode) ? mkdir(name, 0755) : mknod(name, S_IFREG | 0644, 0)) == 0 &&
           tree_attach(tree, AT_FDCWD, name);
}

static bool add_mount(json_t *described, const struct guest_mount *mount, struct arena *arena,
                      struct error *error)
{
    const char *name = arena_printf(arena, "%zu", json_array_size(described));
    if (!copy_mount(mount, name, arena))
        return fail_errno(error, "mount %s", mount->dest);
    json_t *entry = json_pack(
        "{s:s, s:s, s:s, s:[s, s, s, s*]}", "destination", mount->dest, "type", "bind", "source",
        name, "options", "rbind", mount->flags & ST_RDONLY ? "ro" : "rw",
        mount->flags & ST_NOEXEC ? "noexec" : "exec", mount->is_uncached ? "dcache=0" : NULL);
    return json_array_append_new(described, entry) == 0 ||
           fail(error, "it takes only paths in UTF-8, and %s is not", mount->dest);
}

bool bundle_write(const struct plan *plan, struct arena *arena, struct error *error)
{
    guest_mount_list mounts = list_mounts(plan, arena);
    json_t *described = json_array(), *rights = json_pack("[s, s]", "CAP_SETUID", "CAP_CHOWN");
    if (has_own_stack(plan))
        json_array_append_new(rights, json_string("CAP_NET_ADMIN"));
    for (size_t i = 1; i < mounts.count; i++)
        if (!add_mount(described, &mounts.items[i], arena, error))
            return false;

    json_t *words = json_array();
    each (word, &plan->guest_init)
        json_array_append_new(words, json_string(*word));
    json_array_append_new(words, json_string("guest"));

    /* clang-format off */
    json_t *config = json_pack(
        "{s:s, s:s, s:{s:s, s:b}, s:o, s:{s:o, s:s, s:{s:O, s:O, s:o}}}",
        "ociVersion", "1.0.0",
        "hostname", plan->hostname,
        "root", "path", STAGE_ROOT, "readonly", (mounts.items[0].flags & ST_RDONLY) != 0,
        "mounts", described,
        "process",
            "args", words,
            "cwd", "/",
            "capabilities", "bounding", rights, "permitted", rights, "effective", rights);
    /* clang-format on */
    bool is_written = json_dump_file(config, "config.json", JSON_COMPACT) == 0;
    json_decref(config);
    return is_written || fail_errno(error, "write its bundle");
}
