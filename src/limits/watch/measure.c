#include "limits/watch/measure.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/minmax.h"
#include "base/text.h"
#include "spec/units.h"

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

/* Looking at each descriptor is costly, and needless while the host's shared memory is steady. */
static uint64_t memfds_used(struct arena *arena, struct gauge *gauge, const struct inside *inside,
                            const process_list *processes)
{
    struct sysinfo host = {0};
    sysinfo(&host);
    uint64_t shared = ((uint64_t)host.sharedram + host.totalswap - host.freeswap) * host.mem_unit;
    if (gauge->memfds || shared >= gauge->hosts_shared + MIB ||
        shared + MIB <= gauge->hosts_shared) {
        gauge->hosts_shared = shared;
        gauge->memfds = find_nameless(arena, inside, processes, 0).in_memory;
    }
    return gauge->memfds;
}

bool measure_roughly(struct gauge *gauge, const struct inside *inside, struct sample *sample)
{
    scoped_arena arena = {0};
    process_list processes = {0};
    if (!list_processes(&arena, inside, &processes))
        return false;

    uint64_t objects = 0;
    if (gauge)
        objects = scratch_used(inside) + memfds_used(&arena, gauge, inside, &processes) +
                  ipc_measure(&gauge->ipc, inside, &processes);
    *sample = (struct sample){.tasks = !inside->no_init, .at_most = objects, .at_least = objects};
    each (process, &processes) {
        uint64_t own = process->private + process->page_tables;
        sample->tasks += process->threads;
        sample->at_most += own + process->shared;
        sample->at_least = MAX(sample->at_least, own + objects);
    }
    return true;
}

/* The kernel names the function in which a thread sleeps. Clone sleeps only for vfork's sake. */
static bool waits_in_vfork(int proc, uint64_t pid)
{
    scoped_arena arena = {0};
    const char *tasks = arena_printf(&arena, "%" PRIu64 "/task", pid);
    string_list threads = {0};
    list_directory(&arena, proc, tasks, &threads);
    each (thread, &threads) {
        char function[64];
        read_entry(proc, arena_printf(&arena, "%s/%s", tasks, *thread), "wchan", function,
                   sizeof function);
        if (starts_with(function, "kernel_clone") || strstr(function, "vfork"))
            return true;
    }
    return false;
}

/*
 * Until it execs, the child of vfork or posix_spawn shows all of its parent's memory as its own.
 * Nothing in /proc says so outright. It is idle, and its parent waits for it or is about to.
 */
static bool is_waiting_to_exec(int proc, const struct process *process)
{
    enum { PARENT = 4, FLAGS = 9, MINOR_FAULTS = 10, START_TIME = 22 };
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
           ((uint64_t)now.tv_sec <= started + 1 || waits_in_vfork(proc, fields[PARENT]));
}

/* Lowers a process's sizes to its share of each page. They stay whole if that cannot be read. */
static void take_shares(int proc, struct process *process)
{
    char text[2048];
    if (is_waiting_to_exec(proc, process)) {
        process->private = process->shared = process->page_tables = 0;
    } else if (read_entry(proc, process->dir, "smaps_rollup", text, sizeof text)) {
        process->private = (text_field(text, "Pss_Anon:") + text_field(text, "SwapPss:")) * KIB;
        process->shared = text_field(text, "Pss_Shmem:") * KIB;
    }
}

/* Reads "START-END ACCESS OFFSET MAJOR:MINOR INODE NAME", which opens each mapping in `smaps`. */
static bool maps_object(struct arena *arena, const struct inside *inside,
                        const struct nameless *open, const char *line)
{
    for (int skipped = 0; skipped < 3 && line; skipped++)
        line = strchr(line + 1, ' ');
    if (!line)
        return false;
    char *rest;
    unsigned long major = strtoul(line, &rest, 16);
    unsigned long minor = *rest == ':' ? strtoul(rest + 1, &rest, 16) : 0;
    uint64_t inode = strtoull(rest, &rest, 10);
    const char *name = rest + strspn(rest, " ");
    dev_t device = makedev(major, minor);
    if (starts_with(name, "/memfd:"))
        return table_get(&open->keys, file_key(arena, device, inode)) != NULL;
    return starts_with(name, "/SYSV") || (minor && is_scratch(inside, device));
}

/* Shared memory always has a file, if only one of the kernel's. */
static bool maps_no_file(const char *line)
{
    int end = 0;
    sscanf(line, "%*s %*s %*s 00:00 0%n", &end);
    return end;
}

/*
 * How much of a process's shared memory is counted as an object too. It may have unmapped one since
 * that memory was measured, so whatever its other mappings cannot account for goes with them.
 */
static uint64_t objects_mapped(struct arena *arena, const struct inside *inside,
                               const struct nameless *open, const struct process *process)
{
    const char *path = arena_printf(arena, "%s/smaps", process->dir);
    scoped_fd fd = openat(inside->proc, path, O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    if (!maps)
        return errno == ENOENT || errno == ESRCH ? process->shared : 0;
    fd_take(&fd);

    uint64_t mapped = 0, others = 0;
    char *line = NULL;
    size_t capacity = 0;
    for (uint64_t *sum = NULL; getline(&line, &capacity, maps) > 0;) {
        if (!isupper((unsigned char)line[0]))
            sum = maps_object(arena, inside, open, line) ? &mapped
                  : maps_no_file(line)                   ? NULL
                                                         : &others;
        else if (sum)
            *sum += text_field(line, "Pss:") * KIB;
    }
    free(line);
    fclose(maps);
    return process->shared - MIN(others, process->shared - MIN(mapped, process->shared));
}

uint64_t measure_exactly(struct gauge *gauge, const struct inside *inside, uint64_t limit)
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
        private += MIN(process->private, now.private) + MIN(process->page_tables, now.page_tables);
        shared += process->shared = MIN(process->shared, now.shared);
    }

    /* A process's shared memory may be an object too, such as a file in /dev/shm. */
    struct nameless open = find_nameless(&arena, inside, &processes, 0);
    uint64_t objects =
        scratch_used(inside) + open.in_memory + ipc_measure(&gauge->ipc, inside, &processes);
    uint64_t total = private + shared + objects;
    if (total <= limit)
        return total;
    if (private + MAX(shared, objects) > limit)
        return private + MAX(shared, objects);
    each (process, &processes)
        if (process->shared)
            total -= objects_mapped(&arena, inside, &open, process);
    return total;
}
