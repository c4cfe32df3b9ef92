#include "limits/watch/processes.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/folder.h"
#include "base/minmax.h"
#include "base/text.h"
#include "spec/units.h"

/* `status` lists up to 65,536 groups before it comes to memory. */
enum { MAX_STATUS = 1 << 20 };

bool read_entry(int proc, const char *dir, const char *name, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "%s/%s", dir, name);
    return read_setting(proc, path, text, size);
}

bool read_status(struct arena *arena, int proc, struct process *process)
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
    process->page_tables = text_field(text, "VmPTE:") * KIB;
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

bool list_processes(struct arena *arena, const struct inside *inside, process_list *processes)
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

bool is_scratch(const struct inside *inside, dev_t device)
{
    struct stat mount;
    for (size_t i = 0; i < inside->scratch_count; i++)
        if (fstat(inside->scratch[i], &mount) == 0 && mount.st_dev == device)
            return true;
    return false;
}

const char *file_key(struct arena *arena, dev_t device, uint64_t inode)
{
    return arena_printf(arena, "%jx:%" PRIx64, (uintmax_t)device, inode);
}

static bool is_memfd(int dir, const char *link)
{
    char start[sizeof "/memfd:"] = "";
    return readlinkat(dir, link, start, sizeof start - 1) > 0 && same(start, "/memfd:");
}

/* The link is read first, so that no file server is asked about a file that has a name. */
static bool is_nameless(int dir, const char *link, struct statx *file)
{
    char target[PATH_MAX + 1];
    ssize_t size = readlinkat(dir, link, target, PATH_MAX);
    target[MAX(size, 0)] = '\0';
    return ends_with(target, " (deleted)") &&
           statx(dir, link, AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_BTIME, file) == 0;
}

struct nameless find_nameless(struct arena *arena, const struct inside *inside,
                              const process_list *processes, time_t since)
{
    struct nameless found = {0};
    each (process, processes) {
        scoped_folder fds;
        folder_open(&fds, inside->proc, arena_printf(arena, "%s/fd", process->dir));
        for (const struct dirent64 *link; fds.fd >= 0 && (link = folder_next(&fds));) {
            struct statx file;
            if (!is_nameless(fds.fd, link->d_name, &file))
                continue;
            dev_t device = makedev(file.stx_dev_major, file.stx_dev_minor);
            if (is_scratch(inside, device) ||
                !table_add(arena, &found.keys, file_key(arena, device, file.stx_ino)))
                continue;
            if (is_memfd(fds.fd, link->d_name))
                found.in_memory += file.stx_blocks * DEV_BSIZE;
            else if (!file.stx_nlink && MAX(file.stx_btime.tv_sec, file.stx_mtime.tv_sec) >= since)
                found.on_disk += file.stx_blocks * DEV_BSIZE;
        }
    }
    return found;
}
