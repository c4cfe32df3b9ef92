#include "sandbox/init/tag.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/kernel.h"
#include "base/text.h"

int tag_renew(int proc)
{
    return unshare(CLONE_NEWUTS) < 0 ? -1 : openat(proc, "self/ns/uts", O_RDONLY | O_CLOEXEC);
}

struct sweep {
    int proc;
    ino_t tag;
    const pid_t *spared;
    size_t spared_count;
    bool found;
};

enum carrier { CARRIER_GONE, CARRIER_OTHER, CARRIER_TAGGED, CARRIER_UNKNOWN };

static bool has_vanished(void)
{
    return errno == ENOENT || errno == ESRCH;
}

static enum carrier read_tag(const struct sweep *sweep, int process, const char *path)
{
    struct stat status;
    if (fstatat(process, path, &status, 0) == 0)
        return status.st_ino == sweep->tag ? CARRIER_TAGGED : CARRIER_OTHER;
    return has_vanished() ? CARRIER_GONE : CARRIER_UNKNOWN;
}

/* Once the first thread has exited, only the others still show the namespaces. */
static enum carrier read_tag_of_threads(const struct sweep *sweep, int process)
{
    scoped_arena scratch = {0};
    string_list threads = {0};
    if (!list_directory(&scratch, process, "task", &threads))
        return CARRIER_GONE;
    each (thread, &threads) {
        const char *path = arena_printf(&scratch, "task/%s/ns/uts", *thread);
        enum carrier carrier = read_tag(sweep, process, path);
        if (carrier != CARRIER_GONE)
            return carrier;
    }
    return CARRIER_GONE;
}

static bool visit(struct sweep *sweep, pid_t pid)
{
    for (size_t i = 0; i < sweep->spared_count; i++)
        if (pid == sweep->spared[i])
            return true;

    char name[sizeof "2147483647"];
    snprintf(name, sizeof name, "%d", pid);
    scoped_fd process = openat(sweep->proc, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (process < 0)
        return has_vanished();

    enum carrier carrier = read_tag(sweep, process, "ns/uts");
    if (carrier == CARRIER_GONE)
        carrier = read_tag_of_threads(sweep, process);
    /*
     * A process that runs a program which it may not read is closed even to init. To spare it would
     * leave a way to outlive a timeout. It may be another job's zombie, so it is not waited for.
     */
    if (carrier == CARRIER_TAGGED || carrier == CARRIER_UNKNOWN)
        sys_pidfd_send_signal(process, SIGKILL);
    sweep->found |= carrier == CARRIER_TAGGED;
    return true;
}

static bool visit_listed(struct sweep *sweep)
{
    scoped_arena scratch = {0};
    string_list names = {0};
    if (!list_directory(&scratch, sweep->proc, ".", &names))
        return false;
    each (name, &names) {
        uint64_t pid;
        if (text_to_number(*name, INT32_MAX, &pid) && pid != 1 && !visit(sweep, (pid_t)pid))
            return false;
    }
    return true;
}

/* The number that this PID namespace gave out last, or -1. */
static pid_t newest_pid(int proc)
{
    char text[128];
    const char *last = read_setting(proc, "loadavg", text, sizeof text) ? strrchr(text, ' ') : NULL;
    return last ? (pid_t)strtol(last, NULL, 10) : -1;
}

bool tag_kill(int proc, int tag, const pid_t *spared, size_t spared_count, bool *found)
{
    struct stat status;
    if (fstat(tag, &status) < 0)
        return false;
    struct sweep sweep = {proc, status.st_ino, spared, spared_count};
    pid_t visited = newest_pid(proc), newest;
    if (visited < 0 || !visit_listed(&sweep))
        return false;

    /* A process that forks and exits in a loop is never where a listing says. Run it down. */
    while ((newest = newest_pid(proc)) > visited)
        while (visited < newest)
            if (!visit(&sweep, ++visited))
                return false;

    /* If the numbers have wrapped around, it takes another sweep to be sure. */
    *found = sweep.found || newest != visited;
    return newest >= 0;
}
