/* The flags that build the file system. Each adds to the plan's mounts, in the order given. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "bwrap/flags.h"

/* The last word is always the destination. */
static const char *dest_of(const struct use *use)
{
    return path_clean(use->line->arena, use->words[use->word_count - 1]);
}

/* A flag that takes no mode gets parents that only their owner can enter, as in bubblewrap. */
static struct mount *add(const struct use *use, enum mount_kind kind, const char *dest)
{
    struct mount *mount = list_push(use->line->arena, &use->line->plan.mounts);
    *mount = (struct mount){
        .kind = kind,
        .dest = dest,
        .parents_umask = S_IRWXG | S_IRWXO,
        .origin = {ORIGIN_FLAG, use->flag->name},
    };
    return mount;
}

/* Uses up --perms. Whoever it shuts out is shut out of the new parents too. */
static struct mount *add_with_mode(const struct use *use, enum mount_kind kind, mode_t usual)
{
    struct mount *mount = add(use, kind, dest_of(use));
    mount->mode = use->line->perms ? use->line->perms : usual;
    mount->parents_umask =
        (mount->mode & S_IRWXG ? 0 : S_IRWXG) | (mount->mode & S_IRWXO ? 0 : S_IRWXO);
    use->line->perms = 0;
    return mount;
}

static const char *find_source(const struct use *use, const char *path)
{
    const char *source = real_path(use->line->arena, path);
    if (!source) {
        int code = errno;
        fail(use->error, "Can't find source path %s: %s", path, strerror(code));
        use->error->code = code;
    }
    return source;
}

static struct mount *add_source(const struct use *use, const char *path)
{
    const char *source = find_source(use, path);
    if (!source)
        return NULL;
    struct mount *mount = add(use, MOUNT_BIND, dest_of(use));
    mount->source = source;
    mount->flags = use->flag->value & ~(unsigned)MOUNT_OPTIONAL;
    return mount;
}

bool flag_bind(const struct use *use)
{
    return add_source(use, use->words[0]) ||
           (use->flag->value & MOUNT_OPTIONAL && use->error->code == ENOENT);
}

bool flag_bind_fd(const struct use *use)
{
    struct arena *arena = use->line->arena;
    const char *what = arena_printf(arena, "find source path /proc/self/fd/%s", use->words[0]);
    int fd = descriptor_claim(use->words[0], what, use->error);
    struct mount *mount =
        fd < 0 ? NULL : add_source(use, arena_printf(arena, "/proc/self/fd/%d", fd));
    if (!mount)
        return false;
    mount->flags |= MOUNT_FROM_FD;
    mount->source_fd = fd;
    return true;
}

bool flag_layer(const struct use *use)
{
    return (*list_push(use->line->arena, &use->line->layers) = find_source(use, use->words[0]));
}

bool flag_overlay(const struct use *use)
{
    string_list layers = use->line->layers;
    use->line->layers = (string_list){0};
    bool is_writable = use->flag->value & MOUNT_WRITABLE;
    if (layers.count < (is_writable ? 1 : 2))
        return fail(use->error, "%s requires at least %s --overlay-src", use->flag->name,
                    is_writable ? "one" : "two");
    enum { MAX_LAYERS = 500 }; /* the kernel's own limit, for which it has only EINVAL */
    if (layers.count > MAX_LAYERS)
        return fail(use->error, "%s takes at most %d layers", use->flag->name, MAX_LAYERS);

    struct mount *mount = add(use, MOUNT_OVERLAY, dest_of(use));
    mount->flags = use->flag->value;
    mount->options = "userxattr";
    mount->source = layers.items[0];
    for (size_t i = 1; i < layers.count; i++)
        *list_push(use->line->arena, &mount->layers) = layers.items[i];
    return use->word_count == 1 || ((mount->upper = find_source(use, use->words[0])) &&
                                    (mount->work = find_source(use, use->words[1])));
}

static bool fill(const struct use *use, struct mount *mount)
{
    struct arena *arena = use->line->arena;
    const char *what = arena_printf(arena, "data for %s", mount->dest);
    mount->flags = use->flag->value;
    mount->data = descriptor_read(arena, use->words[0], what, &mount->data_size, use->error);
    return mount->data != NULL;
}

bool flag_data(const struct use *use)
{
    return fill(use, add_with_mode(use, MOUNT_DATA, 0600));
}

bool flag_file(const struct use *use)
{
    return fill(use, add_with_mode(use, MOUNT_FILE, 0666));
}

/* Root could change the host through these without any capability. */
bool flag_proc(const struct use *use)
{
    static const char *const global[] = {"sys", "sysrq-trigger", "irq", "bus"};
    struct arena *arena = use->line->arena;
    const char *proc = dest_of(use);
    add(use, MOUNT_PROC, proc)->flags = MOUNT_WRITABLE;
    for (size_t i = 0; use->line->plan.caller.uid == 0 && i < COUNT(global); i++)
        if (access(path_join(arena, "/proc", global[i]), W_OK) == 0)
            add(use, MOUNT_FREEZE, path_join(arena, proc, global[i]));
    return true;
}

static void add_device(const struct use *use, const char *source, const char *dest)
{
    struct mount *mount = add(use, MOUNT_BIND, dest);
    mount->source = source;
    mount->flags = MOUNT_WRITABLE | MOUNT_DEVICES;
}

bool flag_dev(const struct use *use)
{
    static const char *const devices[] = {
        "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty",
    };
    static const char *const links[][2] = {
        {"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"}, {"stderr", "/proc/self/fd/2"},
        {"fd", "/proc/self/fd"},      {"core", "/proc/kcore"},       {"ptmx", "pts/ptmx"},
    };
    struct arena *arena = use->line->arena;
    const char *dev = dest_of(use);

    add(use, MOUNT_TMPFS, dev)->flags = MOUNT_WRITABLE;
    for (size_t i = 0; i < COUNT(devices); i++)
        add_device(use, devices[i], path_join(arena, dev, path_name(devices[i])));
    for (size_t i = 0; i < COUNT(links); i++)
        add(use, MOUNT_SYMLINK, path_join(arena, dev, links[i][0]))->source = links[i][1];
    add(use, MOUNT_DIRECTORY, path_join(arena, dev, "shm"));

    struct mount *pts = add(use, MOUNT_KERNEL, path_join(arena, dev, "pts"));
    pts->source = "devpts";
    pts->options = "mode=620,ptmxmode=666";
    pts->flags = MOUNT_WRITABLE | MOUNT_NOEXEC | MOUNT_DEVICES;

    /* The new pts does not have the caller's terminal, so this gives it a name inside. */
    char terminal[PATH_MAX];
    if (ttyname_r(STDOUT_FILENO, terminal, sizeof terminal) == 0)
        add_device(use, arena_strdup(arena, terminal), path_join(arena, dev, "console"));
    return true;
}

bool flag_tmpfs(const struct use *use)
{
    struct mount *mount = add_with_mode(use, MOUNT_TMPFS, 0755);
    mount->flags = MOUNT_WRITABLE;
    mount->size = use->line->size;
    use->line->size = 0;
    return true;
}

bool flag_mqueue(const struct use *use)
{
    struct mount *mount = add(use, MOUNT_KERNEL, dest_of(use));
    mount->source = "mqueue";
    mount->flags = MOUNT_WRITABLE;
    return true;
}

bool flag_directory(const struct use *use)
{
    add_with_mode(use, MOUNT_DIRECTORY, 0755);
    return true;
}

bool flag_symlink(const struct use *use)
{
    add(use, MOUNT_SYMLINK, dest_of(use))->source = use->words[0];
    return true;
}

bool flag_seal(const struct use *use)
{
    add(use, MOUNT_SEAL, dest_of(use));
    return true;
}

static bool read_mode(const struct use *use, mode_t *mode)
{
    const char *word = use->words[0];
    unsigned long bits = strtoul(word, NULL, 8);
    if (!word[0] || word[strspn(word, "01234567")] || bits > ALLPERMS)
        return fail(use->error, "%s takes an octal argument <= 07777", use->flag->name);
    *mode = (mode_t)bits | S_IFMT;
    return true;
}

bool flag_chmod(const struct use *use)
{
    return read_mode(use, &add(use, MOUNT_CHMOD, dest_of(use))->mode);
}

bool flag_perms(const struct use *use)
{
    if (use->line->perms)
        return fail(use->error, "--perms given twice for the same action");
    return read_mode(use, &use->line->perms);
}

bool flag_size(const struct use *use)
{
    uint64_t *size = &use->line->size;
    if (*size)
        return fail(use->error, "--size given twice for the same action");
    if (!text_to_number(use->words[0], UINT64_MAX, size) || !*size)
        return fail(use->error, "--size takes a non-zero number of bytes");
    return *size <= INT64_MAX ||
           fail(use->error, "--size (for tmpfs) is limited to %" PRId64, INT64_MAX);
}
