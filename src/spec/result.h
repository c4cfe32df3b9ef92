/* A result is the one account of a run. The exit code, message, JSON and log are views of it. */
#pragma once

#include <stdint.h>

#include "spec/spec.h"

enum status {
    STATUS_SETUP_FAILED,
    STATUS_EXITED,
    STATUS_SIGNALED,
    STATUS_TIMEOUT,
    STATUS_OUT_OF_MEMORY,
    STATUS_CANCELLED,
    STATUS_NOT_STARTED,
};

enum wall { WALL_MEMORY, WALL_PIDS, WALL_NETWORK, WALL_SYSCALL, WALL_DISK, WALL_PATH };

enum limit { LIMIT_MEMORY, LIMIT_PIDS, LIMIT_CPUS, LIMIT_COUNT };

enum mechanism { BY_NOTHING, BY_CGROUP2, BY_CGROUP1, BY_RLIMIT, BY_AFFINITY, BY_WATCH };

/* Why a sandbox must end for what it wrote. */
struct disk_usage {
    bool is_over;       /* the size of --disk */
    const char *filled; /* a path on the disk whose last space it was taking, or NULL */
};

static inline bool disk_ends(struct disk_usage usage)
{
    return usage.is_over || usage.filled;
}

enum { WALL_COUNT = WALL_PATH + 1, MECHANISM_COUNT = BY_WATCH + 1 };

struct blocked {
    enum wall wall;
    const char *detail;
    const char *allow_with; /* flags that can be pasted into a shell, or NULL if none would do */
};

struct port_pair {
    uint16_t host, inside;
};

struct captured {
    const char *bytes; /* head, marker and tail; not yet repaired as UTF-8 */
    size_t size;
    uint64_t written; /* by the command, in all */
    bool truncated;
};

/* Starts as `{.arena = arena}`. */
struct result {
    struct arena *arena;
    enum status status;
    int exit_code;
    int signal;       /* 0 for none */
    bool interrupted; /* by a Ctrl-C at the terminal */
    int64_t duration;
    const char *message; /* one sentence, not yet escaped */
    struct captured out, err;
    bool reader_stalled, lost_output;
    bool ends_in_a_line; /* the output may have stopped in the middle of a line on standard error */
    bool is_imitated;    /* it had a line there that begins as hutch's do */
    double cpu_seconds;
    uint64_t peak_memory;
    enum mechanism limits_by[LIMIT_COUNT], disk_by;
    bool under_runsc;
    LIST(struct blocked) blocked;
    LIST(struct port_pair) ports; /* that are published */
    string_list notes;
    size_t notes_said, blocked_said; /* the first ones, which were printed before the end */
    string_list hosts_reached, hosts_refused; /* for the log */
    string_list key_uses;    /* for the log too: "TIME NAME METHOD HOST:PORT PATH" */
    const struct spec *spec; /* whose keys the JSON must not repeat, or NULL */
};

/* A command cannot grow a result without bound: one last note says that more was left out. */
enum { MAX_BLOCKED = 64, MAX_NOTES = 256, MAX_KEY_USES = 20000, MAX_RECORDED_HOSTS = 1024 };

/* Both copy their text and ignore a repeat. */
void result_block(struct result *result, enum wall wall, const char *detail,
                  const char *allow_with);
void result_note(struct result *result, const char *format, ...) PRINTF_LIKE(2);

/* Adds what is said of a host to a list in the result's arena, once. At `limit` it makes a note. */
void result_remember(struct result *result, string_list *list, size_t limit, const char *text);

void result_use_key(struct result *result, const char *use);
void result_add_key_uses(struct result *result, const struct result *from);
void result_add_notes(struct result *result, const string_list *notes);

/* Bytes went missing for the reason `code`. That fails a run whose command could not notice. */
void result_lose(struct result *result, const char *what, int code);

/* The command never ran. */
void result_fail(struct result *result, const struct error *error);

/* The names in the JSON. That of BY_NOTHING is NULL. */
const char *status_name(enum status status);
const char *wall_name(enum wall wall);
const char *limit_name(enum limit limit);
const char *mechanism_name(enum mechanism mechanism);

/* "SIGKILL" */
const char *signal_name(struct arena *arena, int signal);
