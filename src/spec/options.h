/* One table of options drives flags, profile keys, --help, explain and shell completion. */
#pragma once

#include <stddef.h>

#include "spec/invocation.h"

/* The commands that take an option. */
enum audience {
    FOR_RUN = 1 << 0,
    FOR_SHELL = 1 << 1,
    FOR_EXPLAIN = 1 << 2,
    FOR_MCP = 1 << 3,
    FOR_DRAFT = 1 << 4,
    FOR_DOCTOR = 1 << 5,
    FOR_SCOPE = 1 << 6,
    FOR_PRUNE = 1 << 7,
    FOR_TRUST = 1 << 8,
    FOR_START = 1 << 9,
    FOR_EXEC = 1 << 10,
    FOR_PS = 1 << 11,
    FOR_LOGS = 1 << 12,
    FOR_STOP = 1 << 13,
    FOR_ALLOW = 1 << 14,
    FOR_ASK = 1 << 15,
    FOR_IMAGE = 1 << 16,

    /* These talk to a live sandbox, whose policy was set at its start. So no profile applies. */
    FOR_CLIENTS = FOR_EXEC | FOR_PS | FOR_LOGS | FOR_STOP | FOR_ALLOW | FOR_ASK,
    /* The first word of these that is no option is a sandbox's name. */
    FOR_NAMED = FOR_START | FOR_EXEC | FOR_LOGS | FOR_STOP | FOR_ALLOW | FOR_ASK,
};

/* No spec takes more options than this, from flags and profiles together. */
enum { MAX_SETTINGS = 20000 };

/* What an option does with its value: see values.c. */
/* clang-format off */
enum option_kind {
    SET_SWITCH, SET_CHOICE, SET_TEXT, SET_PATH, SET_USER, SET_WORKSPACE, SET_IMAGE,
    SET_COUNT, SET_SIZE, SET_TIME, SET_CPUS, SET_MEMORY, SET_DISK, /* limits, which "none" lifts */
    ADD_PROFILE, ADD_PATH_RULE, ADD_TEXT, ADD_VARIABLE, ADD_REACH, ADD_PUBLISH,
    ADD_ENV_FILE, ADD_TO_PATH, ALLOW_SYSCALL, DENY_SYSCALL,
};
/* clang-format on */

struct option_entry {
    const char *name;
    char letter;
    const char *value; /* "SIZE", or choices such as "ro|rw"; NULL for a switch */
    unsigned audience;
    const char *help;
    enum option_kind kind;
    size_t field;              /* where in the invocation the value goes */
    uint64_t minimum, maximum; /* of a number */
    uint64_t unlimited;        /* what "none" stores */
    enum access access;        /* of a path */
    bool is_optional;          /* the path may be absent */
    const char *heading;       /* starts a new section of --help */
};

/* Ends with an entry whose name is NULL. */
extern const struct option_entry option_table[];

const struct option_entry *option_find(const char *name);

/* The known option that `name` is most likely a misspelling of, or NULL. */
const struct option_entry *option_nearest(const char *name);

/* Applies one option by its name, as a flag or a profile line would. */
bool option_set(struct invocation *invocation, struct arena *arena, const char *name,
                const char *value, struct origin origin, struct error *error);
