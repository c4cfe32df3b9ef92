/* Init starts runsc, in a process that alone may make namespaces and mounts. */
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "base/text.h"
#include "runsc/host.h"
#include "sandbox/confine.h"
#include "sandbox/mounts/tree.h"

enum { BOOT_SECONDS = 120 };

struct boot {
    const struct launch *launch;
    const struct runsc *runsc;
    struct arena *arena;
    int log;
};

/* In a session of its own it gets none of the signals that are meant for a job. */
static bool leave_init(const struct boot *boot, struct error *error)
{
    return (dup2(boot->runsc->guests_end, 0) == 0 && dup2(boot->log, 1) == 1 &&
            dup2(boot->log, 2) == 2 && fd_close_others(3, NULL, 0) && setsid() >= 0) ||
           fail_errno(error, "part from init");
}

/* gVisor holds several descriptors for each file that the guest has in use. */
static bool take_limits(const struct boot *boot, struct error *error)
{
    rlim_t core = boot->launch->plan->core_limit;
    struct rlimit files, cores;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || getrlimit(RLIMIT_CORE, &cores) < 0)
        return fail_errno(error, "read the limits");
    files.rlim_cur = files.rlim_max;
    cores.rlim_cur = cores.rlim_max = cores.rlim_max ? core : 0;
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 || setrlimit(RLIMIT_CORE, &cores) < 0)
        return fail_errno(error, "set the limits");
    return limits_confine(boot->launch->limits, error);
}

static bool mount_new(const char *type, unsigned flags, const char *path)
{
    if (mkdir(path, 0755) < 0 && errno != EEXIST)
        return false;
    scoped_fd tree = tree_create_at(type, NULL, flags | MOUNT_NOEXEC, path);
    return tree >= 0;
}

/*
 * gVisor is served a copy of the sandbox's mounts that has neither the stage nor /proc in it. The
 * kernel lets runsc mount a /proc only if one without covers is in sight. The one that is put there
 * is read-only, and so runsc's must be too.
 */
static bool set_stage(const struct boot *boot, struct error *error)
{
    (void)boot;
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return fail_errno(error, "make a mount namespace");
    scoped_fd root = tree_clone(AT_FDCWD, "/", MOUNT_WRITABLE | MOUNT_DEVICES);
    return (root >= 0 && mount_new("tmpfs", MOUNT_WRITABLE, RUNSC_STAGE) &&
            mkdir(STAGE_ROOT, 0755) == 0 && tree_attach(root, AT_FDCWD, STAGE_ROOT) &&
            mount_new("tmpfs", 0, STAGE_ROOT "/proc") && mount_new("proc", 0, STAGE_PROC) &&
            chdir(RUNSC_STAGE) == 0) ||
           fail_errno(error, "mount what it needs");
}

static bool write_bundle(const struct boot *boot, struct error *error)
{
    return bundle_write(boot->launch->plan, boot->arena, error);
}

/* It gives up every right over the sandbox's namespaces, whose mounts are locked from here on. */
static bool enter_user_namespace(const struct boot *boot, struct error *error)
{
    const char *uid = arena_printf(boot->arena, "0 %u 1", geteuid());
    const char *gid = arena_printf(boot->arena, "0 %u 1", getegid());
    return (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
            write_setting(AT_FDCWD, "/proc/self/setgroups", "deny") &&
            write_setting(AT_FDCWD, "/proc/self/uid_map", uid) &&
            write_setting(AT_FDCWD, "/proc/self/gid_map", gid)) ||
           fail_errno(error, "make a user namespace");
}

static bool confine(const struct boot *boot, struct error *error)
{
    return forbid_new_privileges(error) && load_filter(&boot->runsc->filter, NULL, error);
}

static bool exec_runsc(const struct boot *boot, struct error *error)
{
    const char *root = "--root=" STAGE_STATE;
    const char *words[] = {
        "runsc",
        root,
        "--rootless",
        "--ignore-cgroups",
        "--overlay2=none",
        "--file-access=shared",
        /* The kernel keeps a guard from being renamed only in the file server's mount namespace. */
        "--directfs=false",
        /* Each would count in full against --memory. A runsc that is too old knows no such flag. */
        "--app-huge-pages=false",
        has_own_stack(boot->launch->plan) ? "--network=none" : "--network=host",
        "--panic-log=/proc/self/fd/2",
        "run",
        "hutch",
        NULL,
    };
    execve(RUNSC_PROGRAM, (char *const *)words, (char *const[]){NULL});
    return fail_errno(error, "run it");
}

static bool (*const steps[])(const struct boot *, struct error *) = {
    leave_init, take_limits, set_stage, write_bundle, enter_user_namespace, confine, exec_runsc,
};

static _Noreturn void become_runsc(const struct boot *boot)
{
    struct error error;
    for (size_t i = 0; i < COUNT(steps) && steps[i](boot, &error); i++)
        continue;
    dprintf(STDERR_FILENO, "%s\n", error.text);
    _exit(EXIT_SETUP_FAILED);
}

/* No command has run yet, so these words are runsc's own. */
static bool fail_from_log(int log, struct error *error)
{
    char said[1024] = "";
    if (read(log, said, sizeof said - 1) <= 0)
        return fail(error, "runsc ended as it started, and did not say why");
    *strchrnul(said, '\n') = '\0';
    if (starts_with(said, "flag provided but not defined"))
        return fail(error, "runsc is too old");
    return fail(error, "runsc failed to start: %s", said);
}

static bool await_guest(int control, int log, struct error *error)
{
    char byte;
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){control, POLLIN}, 1, BOOT_SECONDS * 1000)) <= 0)
        return fail(error, "runsc did not start within %d s", BOOT_SECONDS);
    return recv(control, &byte, 1, MSG_DONTWAIT) == 1 || fail_from_log(log, error);
}

bool runsc_boot(const struct launch *launch, struct arena *arena, struct error *error)
{
    struct runsc *runsc = (struct runsc *)launch->runtime;
    int ends[2];
    /* A guard that is put back later has to reach runsc's mount namespaces too. */
    if (mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) < 0 ||
        pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(error, "make ready for runsc");
    scoped_fd log = ends[0], writer = ends[1];

    pid_t pid = sys_clone(0, -1, NULL);
    if (pid == 0)
        become_runsc(&(struct boot){launch, runsc, arena, writer});
    if (pid < 0)
        return fail_errno(error, "fork runsc");
    fd_close(&runsc->guests_end);
    return await_guest(runsc->runtime.fd, log, error) || fail_hint(error, RUNSC_CURE);
}
