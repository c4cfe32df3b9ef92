/* What every sandbox has: /usr, /proc, /dev, the scratch mounts and the workspace. */
#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "base/walk.h"
#include "planner/steps.h"

static const struct origin system_origin = {.label = "system"};

const char *system_path(const struct planner *planner, const char *path)
{
    const char *root = planner->plan->context->root;
    if (same(root, "/"))
        return path;
    /* A link on the way leads where it would inside, and so never to the host's own files. */
    scoped_fd dir = open_direct(AT_FDCWD, root, O_PATH | O_DIRECTORY, 0);
    struct walk walk = walk_in_root(planner->arena, dir, path, false);
    return walk.type ? path_join(planner->arena, root, walk.path + 1) : "";
}

/* Such a bind takes fewer calls, unless a sandbox could put a link on the way to its source. */
void add_system_bind(struct planner *planner, const char *source, const char *dest, mode_t type,
                     unsigned flags, struct origin origin)
{
    mode_t trusted_type = is_tainted(planner, source) ? 0 : type;
    add_bind(planner, source, dest, flags, origin)->system_type = trusted_type;
}

static bool add_programs(struct planner *planner)
{
    static const char *const folders[] = {"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};
    const char *usr = system_path(planner, "/usr");
    if (!same(usr, "/usr") && (!*usr || read_link(planner->arena, AT_FDCWD, usr)))
        return fail(planner->error, "%s has no folder usr", planner->plan->context->root);
    add_system_bind(planner, usr, "/usr", S_IFDIR, 0, system_origin);
    for (size_t i = 0; i < COUNT(folders); i++) {
        const char *source = system_path(planner, folders[i]);
        const char *target = read_link(planner->arena, AT_FDCWD, source);
        if (target)
            add_link(planner, folders[i], target, system_origin);
        else if (errno == EINVAL)
            add_system_bind(planner, source, folders[i], S_IFDIR, 0, system_origin);
        else if (errno != ENOENT)
            return fail_errno(planner->error, "look at %s", source);
    }
    return true;
}

/* A read-only mount keeps chmod off a device, and still lets programs write to it. */
static void add_devices(struct planner *planner)
{
    static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                          "/dev/random", "/dev/urandom", "/dev/tty"};
    for (size_t i = 0; i < COUNT(devices); i++)
        add_system_bind(planner, devices[i], devices[i], S_IFREG, MOUNT_DEVICES | MOUNT_OPTIONAL,
                        system_origin);

    struct mount *terminals = add_mount(planner, MOUNT_KERNEL, "/dev/pts", system_origin);
    terminals->source = "devpts";
    terminals->options = "ptmxmode=0666,mode=0620,max=512";
    terminals->flags = MOUNT_WRITABLE | MOUNT_DEVICES | MOUNT_NOEXEC;

    add_link(planner, "/dev/ptmx", "pts/ptmx", system_origin);
    add_link(planner, "/dev/fd", "/proc/self/fd", system_origin);
    add_link(planner, "/dev/stdin", "/proc/self/fd/0", system_origin);
    add_link(planner, "/dev/stdout", "/proc/self/fd/1", system_origin);
    add_link(planner, "/dev/stderr", "/proc/self/fd/2", system_origin);
}

/* Service accounts have homes such as / and /usr/sbin, which an empty folder cannot replace. */
static const char *home_inside(const struct planner *planner)
{
    const struct caller *caller = &planner->plan->caller;
    bool usable = !same(caller->home, "/") &&
                  !path_matches(caller->home, "/usr/ /bin/ /sbin/ /lib/ /etc/ /dev/ /proc/ /sys/");
    /* An image has things of its own in root's home. */
    if (planner->plan->image && (planner->spec->pretends_root || same(caller->home, "/root")))
        return planner->spec->pretends_root ? "/root" : "/home/user";
    return usable ? caller->home : path_join(planner->arena, "/home", caller->name);
}

static void add_homes(struct planner *planner)
{
    struct plan *plan = planner->plan;
    struct origin origin = spec_origin(planner->spec, "home");
    unsigned withheld = planner->spec->home == HOME_RO ? MOUNT_WRITABLE : 0;
    plan->home = home_inside(planner);
    /* The image's other homes stay, and the pretended root has the image's. */
    if (plan->image) {
        if (planner->spec->pretends_root && !withheld)
            add_mount(planner, MOUNT_DIRECTORY, plan->home, origin)->flags = MOUNT_OPTIONAL;
        else if (!plan->workspace || !path_within(plan->home, plan->workspace_dest))
            add_scratch(planner, plan->home, origin)->flags &= ~withheld;
        return;
    }

    /* Where /home is itself a link, as on Silverblue, plan_spellings makes that. */
    if (path_within(plan->home, "/home") || !path_within(plan->caller.named_home, "/home") ||
        !read_link(planner->arena, AT_FDCWD, "/home"))
        add_scratch(planner, "/home", origin)->flags &= ~withheld;
    if (path_within(plan->home, "/home"))
        add_mount(planner, MOUNT_DIRECTORY, plan->home, origin)->flags = MOUNT_OPTIONAL;
    else if (!plan->workspace || !path_within(plan->home, plan->workspace_dest))
        add_scratch(planner, plan->home, origin)->flags &= ~withheld;
}

static void add_workspace(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    struct origin origin = planner->spec->workspace.origin;
    bool is_fixed = plan->workspace && plan_is_in_stored_image(plan, plan->workspace) &&
                    !planner->spec->draft && !planner->spec->discard;
    if (plan->workspace)
        add_bind(planner, plan->workspace, plan->workspace_dest, is_fixed ? 0 : MOUNT_WRITABLE,
                 origin.label ? origin : own_origin("workspace"));
    else
        add_scratch(planner, plan->workspace_dest, origin)->flags &= ~(unsigned)MOUNT_NOEXEC;
}

/* Where the host pipes core dumps to a program, the kernel ignores a limit of 0 but obeys 1. */
static unsigned core_limit(void)
{
    char pattern[2];
    return !read_setting(AT_FDCWD, "/proc/sys/kernel/core_pattern", pattern, sizeof pattern) ||
           pattern[0] == '|';
}

bool plan_system(struct planner *planner)
{
    static const char *const temporary[] = {"/tmp", "/var/tmp", "/dev/shm"};
    static const char cpus[] = "/sys/devices/system/cpu";
    if (!planner->plan->image && !add_programs(planner))
        return false;
    add_mount(planner, MOUNT_PROC, "/proc", system_origin)->flags = MOUNT_WRITABLE;
    add_system_bind(planner, cpus, cpus, S_IFDIR, MOUNT_OPTIONAL, system_origin);
    add_devices(planner);
    for (size_t i = 0; i < COUNT(temporary); i++)
        add_scratch(planner, temporary[i], system_origin)->mode = 01777;
    add_homes(planner);
    add_workspace(planner);
    planner->plan->core_limit = core_limit();
    return true;
}

static bool is_free(const struct planner *planner, const char *path)
{
    return !marked_above(&planner->index, path, MARK_ANY_MOUNT) &&
           !marked_below(&planner->index, path, MARK_ANY_MOUNT);
}

/*
 * A distribution's PostgreSQL and its clients meet in this folder. A link to a scratch mount costs
 * less than a mount of its own. It does not lead to /tmp, since some servers listen in both.
 */
bool plan_services(struct planner *planner)
{
    static const char sockets[] = "/run/postgresql";
    if (!planner->plan->image && may_exist(sockets) && is_free(planner, sockets)) {
        add_link(planner, sockets, "/var/tmp", system_origin);
        if (is_free(planner, "/var/run"))
            add_link(planner, "/var/run", "/run", system_origin);
        /* Debian's pg_createcluster insists on /var/log/postgresql, even if it logs elsewhere. */
        if (is_free(planner, "/var/log"))
            add_link(planner, "/var/log", "/run", system_origin);
    }
    return true;
}
