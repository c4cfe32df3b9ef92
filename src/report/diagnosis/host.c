/* Gathers the facts for a diagnosis. It changes nothing that outlives one child process. */
#include <errno.h>
#include <fnmatch.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/helper.h"
#include "base/kernel.h"
#include "base/text.h"
#include "report/diagnosis/diagnose.h"

static const struct {
    const char *name;
    int flag;
} namespaces[] = {
    {"user", CLONE_NEWUSER},     {"mnt", CLONE_NEWNS},  {"pid", CLONE_NEWPID},
    {"net", CLONE_NEWNET},       {"ipc", CLONE_NEWIPC}, {"uts", CLONE_NEWUTS},
    {"cgroup", CLONE_NEWCGROUP},
};

struct trial {
    enum need unmet;
    int code;
    uid_t uid; /* the caller's, which the new user namespace does not show */
};

static enum need first_unmet(uid_t uid)
{
    char map[32];
    snprintf(map, sizeof map, "1 %u 1", uid);
    if (!write_setting(AT_FDCWD, "/proc/self/uid_map", map))
        return NEED_ID_MAP;
    if (sethostname("hutch", strlen("hutch")) < 0)
        return NEED_CAPABILITIES;

    struct mount_attr attributes = {.propagation = MS_PRIVATE};
    if (mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &attributes, sizeof attributes) < 0 ||
        mount("tmpfs", "/proc", "tmpfs", 0, NULL) < 0 || umount2("/proc", 0) < 0)
        return NEED_MOUNTS;
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return NEED_PROC;
    return NEED_NOTHING;
}

static bool try_needs(void *data, struct error *error)
{
    (void)error;
    struct trial *trial = data;
    trial->unmet = first_unmet(trial->uid);
    trial->code = errno;
    return true;
}

static bool do_nothing(void *data, struct error *error)
{
    (void)data, (void)error;
    return true;
}

/* Where the trial itself cannot be run, nothing is found. */
static struct trial try_bare_sandbox(void)
{
    struct trial trial = {.unmet = NEED_NOTHING, .uid = geteuid()};
    struct helper_task task = {"the trial", try_needs, &trial, sizeof trial};
    for (size_t i = 0; i < COUNT(namespaces); i++)
        task.namespaces |= namespaces[i].flag;

    struct helper helper;
    struct error error;
    if (!helper_start(&helper, &task, &error))
        return errno == EMFILE || errno == ENFILE ? trial : (struct trial){NEED_NAMESPACES, errno};
    /* A kernel that lacks a call which any helper needs is too old for the mounts as well. */
    if (!helper_wait(&helper, &error) && error.code == ENOSYS)
        return (struct trial){NEED_MOUNTS, ENOSYS};
    return trial;
}

static bool setting_is(const char *path, const char *pattern)
{
    char text[256];
    return read_setting(AT_FDCWD, path, text, sizeof text) && fnmatch(pattern, text, 0) == 0;
}

/* The kernel does not say which kind has run out, so each is asked for by itself. */
static void find_exhausted(struct arena *arena, struct host_facts *facts)
{
    for (size_t i = 0; i < COUNT(namespaces) && !facts->exhausted; i++) {
        struct helper_task task = {"the trial", do_nothing,
                                   .namespaces = CLONE_NEWUSER | namespaces[i].flag};
        struct error error;
        if (!helper_run(&task, &error) && error.code == ENOSPC) {
            char text[32];
            facts->exhausted = namespaces[i].name;
            read_setting(AT_FDCWD,
                         arena_printf(arena, "/proc/sys/user/max_%s_namespaces", facts->exhausted),
                         text, sizeof text);
            facts->most = strtoul(text, NULL, 10);
        }
    }
}

struct host_facts host_examine(struct arena *arena, char *const *env)
{
    struct trial trial = try_bare_sandbox();
    const char *program = read_link(arena, AT_FDCWD, "/proc/self/exe");
    struct host_facts facts = {
        .unmet = trial.unmet,
        .code = trial.code,
        .old_kernel = !kernel_is_at_least(5, 15),
        .built_without_userns = program && access("/proc/self/ns/user", F_OK) < 0,
        .userns_clone_off = setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0*"),
        .apparmor_restricts =
            setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1*"),
        .docker_apparmor = setting_is("/proc/self/attr/current", "docker-default*"),
        .is_confined = setting_is("/proc/self/attr/current", "* (enforce)*"),
        .filtered = prctl(PR_GET_SECCOMP) > 0,
        .inside_hutch = env_get(env, "HUTCH") != NULL,
        .root = geteuid() == 0,
        .program = program ? program : "/usr/bin/hutch",
    };
    if (facts.unmet == NEED_NAMESPACES && facts.code == ENOSPC)
        find_exhausted(arena, &facts);
    return facts;
}
