/* What every sandbox has: /usr, /proc, /dev, the scratch mounts and the workspace. */
#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/builder.h"

static const char system_origin[] = "system";

static void add_link(struct planner *planner, const char *dest, const char *target)
{
    struct mount *link = add_mount(planner, MOUNT_SYMLINK, dest, system_origin);
    link->source = target;
    link->flags = MOUNT_OPTIONAL;
}

static bool add_programs(struct planner *planner)
{
    static const char *const folders[] = {"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};
    add_system_bind(planner, "/usr", S_IFDIR, 0, system_origin);
    for (size_t i = 0; i < COUNT(folders); i++) {
        const char *target = read_link(planner->arena, AT_FDCWD, folders[i]);
        if (target)
            add_link(planner, folders[i], target);
        else if (errno == EINVAL)
            add_system_bind(planner, folders[i], S_IFDIR, 0, system_origin);
        else if (errno != ENOENT)
            return fail_errno(planner->error, "look at %s", folders[i]);
    }
    return true;
}

/* The devices are read-only as files, which stops chmod and nothing that goes through them. */
static void add_devices(struct planner *planner)
{
    static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                          "/dev/random", "/dev/urandom", "/dev/tty"};
    for (size_t i = 0; i < COUNT(devices); i++)
        add_system_bind(planner, devices[i], S_IFREG, MOUNT_DEVICES | MOUNT_OPTIONAL,
                        system_origin);

    struct mount *terminals = add_mount(planner, MOUNT_KERNEL, "/dev/pts", system_origin);
    terminals->source = "devpts";
    terminals->options = "ptmxmode=0666,mode=0620,max=512";
    terminals->flags = MOUNT_WRITABLE | MOUNT_DEVICES | MOUNT_NOEXEC;

    add_link(planner, "/dev/ptmx", "pts/ptmx");
    add_link(planner, "/dev/fd", "/proc/self/fd");
    add_link(planner, "/dev/stdin", "/proc/self/fd/0");
    add_link(planner, "/dev/stdout", "/proc/self/fd/1");
    add_link(planner, "/dev/stderr", "/proc/self/fd/2");
}

/* Service accounts have homes such as / and /usr/sbin, which an empty folder cannot replace. */
static const char *home_inside(const struct planner *planner)
{
    static const char *const taken[] = {"/usr", "/bin", "/sbin", "/lib",
                                        "/etc", "/dev", "/proc", "/sys"};
    const struct caller *caller = &planner->plan->caller;
    bool usable = !same(caller->home, "/");
    for (size_t i = 0; i < COUNT(taken); i++)
        usable &= !path_within(caller->home, taken[i]);
    return usable ? caller->home : path_join(planner->arena, "/home", caller->name);
}

static void add_homes(struct planner *planner)
{
    struct plan *plan = planner->plan;
    const char *origin = spec_origin(planner->spec, "home").label;
    unsigned withheld = planner->spec->home == HOME_RO ? MOUNT_WRITABLE : 0;
    plan->home = home_inside(planner);

    add_scratch(planner, "/home", origin)->flags &= ~withheld;
    if (path_within(plan->home, "/home"))
        add_mount(planner, MOUNT_DIRECTORY, plan->home, origin)->flags = MOUNT_OPTIONAL;
    else if (!plan->workspace || !path_within(plan->home, plan->workspace_dest))
        add_scratch(planner, plan->home, origin)->flags &= ~withheld;
}

static void add_workspace(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    const char *origin = planner->spec->workspace.origin.label;
    if (plan->workspace)
        add_bind(planner, plan->workspace, plan->workspace_dest, MOUNT_WRITABLE,
                 origin ? origin : "workspace");
    else
        add_scratch(planner, plan->workspace_dest, origin)->flags &= ~(unsigned)MOUNT_NOEXEC;
}

/* A limit of 0 does not stop a dump to a program or socket on the host. Exactly 1 stops a pipe. */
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
    if (!add_programs(planner))
        return false;
    add_mount(planner, MOUNT_PROC, "/proc", system_origin)->flags = MOUNT_WRITABLE;
    add_system_bind(planner, cpus, S_IFDIR, MOUNT_OPTIONAL, system_origin);
    add_devices(planner);
    for (size_t i = 0; i < COUNT(temporary); i++)
        add_scratch(planner, temporary[i], system_origin)->mode = 01777;
    add_homes(planner);
    add_workspace(planner);
    planner->plan->core_limit = core_limit();
    return true;
}

void plan_show_cgroup(struct plan *plan, struct arena *arena)
{
    /* First, while the root is still empty and writable. */
    mount_list mounts = {0};
    *list_push(arena, &mounts) = (struct mount){
        .kind = MOUNT_KERNEL,
        .flags = MOUNT_NOEXEC | MOUNT_OPTIONAL,
        .dest = "/sys/fs/cgroup",
        .source = "cgroup2",
        .origin.label = system_origin,
    };
    each (mount, &plan->mounts)
        *list_push(arena, &mounts) = *mount;
    plan->mounts = mounts;
}
