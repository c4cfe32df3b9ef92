/* The tools: which there are, and what they take. */
#pragma once

#include <jansson.h>

#include "mcp/join.h"
#include "supervise/ask/questions.h"
#include "supervise/job.h"

enum tool {
    TOOL_SHELL,
    TOOL_PYTHON,
    TOOL_CHANGES,
    TOOL_JOB,
    TOOL_READ,
    TOOL_WRITE,
    TOOL_EDIT,
    TOOL_COUNT
};

static inline bool is_file_tool(enum tool tool)
{
    return tool >= TOOL_READ;
}

static inline bool changes_file(enum tool tool)
{
    return tool > TOOL_READ;
}

/* What the server offers, settled when it starts. */
struct toolbox {
    const struct plan *plan;
    const struct invocation *invocation;
    const struct joined *joined; /* or NULL */
    const char *draft;           /* or NULL */
    bool offers[TOOL_COUNT];
    const char *inherited; /* says that the draft had changes at the start, or NULL */
    struct questions *questions;
};

static inline const char *tool_shell(const struct toolbox *toolbox)
{
    return toolbox->joined && toolbox->joined->shell ? toolbox->joined->shell
                                                     : toolbox->plan->shell;
}

struct bytes {
    const char *at;
    size_t size;
};

/* A call's arguments, checked, and borrowed from the JSON. What was not given is zero. */
struct tool_use {
    enum tool tool;
    const char *source; /* the command or the code */
    const char *cwd, *shell, *path;
    struct bytes input; /* or a file's content, or the new text of an edit */
    struct bytes old;
    const char *stale; /* only in the server's own writes: see mcp/overflow.h */
    json_t *env, *paths;
    uint64_t timeout_ms, wait_ms, job, offset, limit;
    bool in_background, kill, stat;

    /* From the request's `_meta`, which a program can set and a model cannot. */
    bool input_is_base64;
    uint64_t max_output;
    json_t *progress_token;
};

/* The caller has filled in the first three. */
bool toolbox_fill(struct toolbox *toolbox, struct arena *arena, struct error *error);

/* The array for tools/list. */
json_t *toolbox_list(const struct toolbox *toolbox, struct arena *arena);

/* False if no such tool is offered. */
bool toolbox_find(const struct toolbox *toolbox, const char *name, enum tool *tool,
                  struct error *error);

/* Fills in the rest of a `use` whose tool is set. `arguments` may be NULL. */
bool tool_read_arguments(const struct toolbox *toolbox, struct tool_use *use, json_t *arguments,
                         struct error *error);

/* After that: reads what hutch knows of `_meta`, which may be NULL. */
bool tool_read_meta(struct tool_use *use, const json_t *meta, struct error *error);
