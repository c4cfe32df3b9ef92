#include "limits/watch/measure.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/text.h"
#include "spec/units.h"

/* `status` lists up to 65,536 groups before it comes to memory. */
enum { MAX_STATUS = 1 << 20 };

struct process {
    const char *dir; /* below /proc: "12", or "12/task/13" once the main thread has exited */
    uint64_t threads;
    uint64_t private, shared; /* anonymous memory and swap; shmem, in a file or not */
};
typedef LIST(struct process) process_list;

static bool read_entry(int proc, const char *dir, const char *name, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "%s/%s", dir, name);
    return read_setting(proc, path, text, size);
}

/* False if the process has no memory, or is gone. */
static bool read_status(struct arena *arena, int proc, struct process *process)
{
    char usual[4096];
    const char *text = usual;
    read_entry(proc, process->dir, "status", usual, sizeof usual);
    if (strlen(usual) == sizeof usual - 1)
        text = read_file(arena, proc, arena_printf(arena, "%s/status", process->dir), MAX_STATUS,
                         NULL);
    if (!text)
        text = "";

    process->threads = text_field(text, "Threads:");
    process->private = (text_field(text, "RssAnon:") + text_field(text, "VmSwap:")) * KIB;
    process->shared = text_field(text, "RssShmem:") * KIB;
    return strstr(text, "\nRssAnon:") != NULL;
}

/* A main thread that has exited shows no memory, while the other threads go on using it. */
static void read_through_threads(struct arena *arena, int proc, struct process *process)
{
    const char *tasks = arena_printf(arena, "%s/task", process->dir);
    string_list threads = {0};
    list_directory(arena, proc, tasks, &threads);
    each (thread, &threads) {
        struct process found = {.dir = arena_printf(arena, "%s/%s", tasks, *thread)};
        if (read_status(arena, proc, &found)) {
            *process = found;
            return;
        }
    }
}

/* Lists every process but hutch's own init. */
static bool list_processes(struct arena *arena, const struct inside *inside,
                           process_list *processes)
{
    int proc = inside->proc;
    string_list names = {0};
    if (!list_directory(arena, proc, ".", &names))
        return false;
    each (name, &names) {
        if (!isdigit((unsigned char)**name) || (!inside->no_init && same(*name, "1")))
            continue;
        struct process *process = list_push(arena, processes);
        process->dir = *name;
        if (!read_status(arena, proc, process) && process->threads > 1)
            read_through_threads(arena, proc, process);
    }
    return true;
}

/* An empty file takes no block, but about this much of the kernel's memory. */
#define INODE_COST KIB

static uint64_t scratch_used(const struct inside *inside)
{
    uint64_t used = 0;
    for (size_t i = 0; i < inside->scratch_count; i++) {
        struct statfs mount;
        if (fstatfs(inside->scratch[i], &mount) == 0)
            used += (mount.f_blocks - mount.f_bfree) * (uint64_t)mount.f_bsize +
                    (mount.f_files - mount.f_ffree) * INODE_COST;
    }
    return used;
}

bool measure_roughly(const struct inside *inside, struct sample *sample)
{
    scoped_arena arena = {0};
    process_list processes = {0};
    if (!list_processes(&arena, inside, &processes))
        return false;

    uint64_t scratch = scratch_used(inside);
    *sample = (struct sample){.tasks = !inside->no_init, .at_most = scratch, .at_least = scratch};
    each (process, &processes) {
        sample->tasks += process->threads;
        sample->at_most += process->private + process->shared;
        sample->at_least = MAX(sample->at_least, process->private + scratch);
    }
    return true;
}

/*
 * Until it execs, the child of vfork or posix_spawn shows all of its parent's memory as its own.
 * Nothing in /proc says so outright, but a process this young and idle has not added to the total.
 */
static bool is_waiting_to_exec(int proc, const struct process *process)
{
    enum { FLAGS = 9, MINOR_FAULTS = 10, START_TIME = 22 };
    enum { FORKED_BUT_DID_NOT_EXEC = 0x40, FEW_FAULTS = 100 };

    char text[1024];
    read_entry(proc, process->dir, "stat", text, sizeof text);
    uint64_t fields[START_TIME + 1] = {0};
    const char *space = strrchr(text, ')');
    for (int i = 3; i <= START_TIME && space && (space = strchr(space + 1, ' ')); i++)
        fields[i] = strtoull(space, NULL, 10);

    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    uint64_t started = fields[START_TIME] / (uint64_t)sysconf(_SC_CLK_TCK);
    return (fields[FLAGS] & FORKED_BUT_DID_NOT_EXEC) && fields[MINOR_FAULTS] < FEW_FAULTS &&
           (uint64_t)now.tv_sec <= started + 1;
}

/* Lowers a process's sizes to its share of each page. They stay whole if that cannot be read. */
static void take_shares(int proc, struct process *process)
{
    char text[2048];
    if (is_waiting_to_exec(proc, process)) {
        process->private = process->shared = 0;
    } else if (read_entry(proc, process->dir, "smaps_rollup", text, sizeof text)) {
        process->private = (text_field(text, "Pss_Anon:") + text_field(text, "SwapPss:")) * KIB;
        process->shared = text_field(text, "Pss_Shmem:") * KIB;
    }
}

static bool is_scratch(const struct inside *inside, dev_t device)
{
    struct stat mount;
    for (size_t i = 0; i < inside->scratch_count; i++)
        if (fstat(inside->scratch[i], &mount) == 0 && mount.st_dev == device)
            return true;
    return false;
}

/* Reads "START-END ACCESS OFFSET MAJOR:MINOR ...", which opens each mapping in `smaps`. */
static bool maps_scratch(const struct inside *inside, const char *line)
{
    for (int skipped = 0; skipped < 3 && line; skipped++)
        line = strchr(line + 1, ' ');
    if (!line)
        return false;
    char *colon;
    unsigned long major = strtoul(line, &colon, 16);
    unsigned long minor = *colon == ':' ? strtoul(colon + 1, NULL, 16) : 0;
    return minor && is_scratch(inside, makedev(major, minor));
}

/* A process's share of the scratch files that it maps. */
static uint64_t scratch_mapped(struct arena *arena, const struct inside *inside,
                               const struct process *process)
{
    const char *path = arena_printf(arena, "%s/smaps", process->dir);
    scoped_fd fd = openat(inside->proc, path, O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    if (!maps)
        return 0;
    fd_take(&fd);

    uint64_t mapped = 0;
    char *line = NULL;
    size_t capacity = 0;
    for (bool counts = false; getline(&line, &capacity, maps) > 0;) {
        if (!isupper((unsigned char)line[0]))
            counts = maps_scratch(inside, line);
        else if (counts)
            mapped += text_field(line, "Pss:") * KIB;
    }
    free(line);
    fclose(maps);
    return MIN(mapped, process->shared);
}

uint64_t measure_exactly(const struct inside *inside, uint64_t limit)
{
    scoped_arena arena = {0};
    process_list processes = {0};
    list_processes(&arena, inside, &processes);
    each (process, &processes)
        take_shares(inside->proc, process);

    /* If a process has exited meanwhile, those that were read after it took over its shares. */
    uint64_t private = 0, shared = 0;
    each (process, &processes) {
        struct process now = {.dir = process->dir};
        read_status(&arena, inside->proc, &now);
        private += MIN(process->private, now.private);
        shared += process->shared = MIN(process->shared, now.shared);
    }

    /* Shared memory may be a scratch file too, as in /dev/shm. */
    uint64_t scratch = scratch_used(inside);
    uint64_t total = private + shared + scratch;
    if (total <= limit)
        return total;
    if (private + MAX(shared, scratch) > limit)
        return private + MAX(shared, scratch);
    each (process, &processes)
        if (process->shared)
            total -= scratch_mapped(&arena, inside, process);
    return total;
}
