#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/minmax.h"
#include "base/text.h"
#include "runsc/guest/guest.h"

static uint64_t tag_at(const char *folder)
{
    char path[80];
    struct stat status;
    snprintf(path, sizeof path, "%s/ns/uts", folder);
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

/* Once the first thread has exited, only the others still show the namespaces. */
uint64_t tag_of(int pid)
{
    scoped_arena scratch = {0};
    const char *process = arena_printf(&scratch, "/proc/%d", pid);
    uint64_t tag = tag_at(process);
    string_list threads = {0};
    if (!tag)
        list_directory(&scratch, AT_FDCWD, arena_printf(&scratch, "%s/task", process), &threads);
    each (thread, &threads)
        tag = tag ?: tag_at(arena_printf(&scratch, "%s/task/%s", process, *thread));
    return tag;
}

static bool visit(int pid, uint64_t tag, int signal)
{
    return pid > 1 && (!tag || tag_of(pid) == tag) && kill(pid, signal) == 0;
}

unsigned signal_tagged(uint64_t tag, int signal)
{
    enum { AHEAD = 64 };
    scoped_arena scratch = {0};
    string_list names = {0};
    list_directory(&scratch, AT_FDCWD, "/proc", &names);
    unsigned count = 0;
    int newest = 0;
    each (name, &names) {
        uint64_t pid;
        if (text_to_number(*name, INT32_MAX - AHEAD, &pid)) {
            count += visit((int)pid, tag, signal);
            newest = MAX(newest, (int)pid);
        }
    }
    /* A process that forks and exits in a loop is never where a listing says, but just ahead. */
    for (int ahead = 1; signal == SIGKILL && ahead <= AHEAD; ahead++)
        count += kill(newest + ahead, 0) == 0 && visit(newest + ahead, tag, signal);
    return count;
}

void kill_tagged(uint64_t tag)
{
    for (int quiet = 0; quiet < 2;) {
        quiet = signal_tagged(tag, SIGKILL) ? 0 : quiet + 1;
        poll(NULL, 0, !quiet);
    }
}
