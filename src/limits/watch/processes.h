/* A sandbox's processes, and the files that only they keep alive, as its /proc shows them. */
#pragma once

#include <sys/stat.h>

#include "base/table.h"
#include "limits/mechanisms.h"

struct process {
    const char *dir; /* below /proc: "12", or "12/task/13" once the main thread has exited */
    uint64_t threads;
    uint64_t private, shared; /* anonymous memory and swap; shmem, in a file or not */
    uint64_t page_tables;
};
typedef LIST(struct process) process_list;

/* Lists every process but hutch's own init. False if /proc cannot be listed. */
bool list_processes(struct arena *arena, const struct inside *inside, process_list *processes);

/* Fills in the rest of a process that has its `dir`. False if it has no memory, or is gone. */
bool read_status(struct arena *arena, int proc, struct process *process);

bool read_entry(int proc, const char *dir, const char *name, char *text, size_t size);

bool is_scratch(const struct inside *inside, dev_t device);

/* Files that are open and have no name, apart from those on scratch mounts. */
struct nameless {
    struct table keys;  /* by file_key */
    uint64_t in_memory; /* the bytes of memfds */
    uint64_t on_disk;   /* and of deleted files that were made or written from `since` on */
};

/* A process that is not dumpable does not show its files. `since` is in seconds of real time. */
struct nameless find_nameless(struct arena *arena, const struct inside *inside,
                              const process_list *processes, time_t since);

const char *file_key(struct arena *arena, dev_t device, uint64_t inode);
