/* The tools: which there are, what they take, and the command that each call becomes. */
#pragma once

#include <jansson.h>

#include "supervise/job.h"

enum tool { TOOL_SHELL, TOOL_PYTHON, TOOL_CHANGES, TOOL_COUNT };

/* What the server offers, settled when it starts. */
struct toolbox {
    const struct plan *plan;
    const struct invocation *invocation;
    bool offers[TOOL_COUNT];
    const char *inherited; /* says that the draft had changes at the start, or NULL */
};

/* A call's arguments, checked. The strings are borrowed from the JSON. */
struct tool_use {
    enum tool tool;
    const char *source; /* the command or the code */
    const char *cwd;    /* or NULL */
    const char *input;  /* or NULL */
    size_t input_size;
    uint64_t timeout_ms; /* as asked; 0 if it was not */

    /* From the request's `_meta`, which a program can set and a model cannot. */
    bool input_is_base64;
    uint64_t max_output; /* 0 if it was not set */
};

bool toolbox_fill(struct toolbox *toolbox, const struct plan *plan,
                  const struct invocation *invocation, struct arena *arena, struct error *error);

/* The array for tools/list. */
json_t *toolbox_list(const struct toolbox *toolbox, struct arena *arena);

/* False if no such tool is offered. */
bool toolbox_find(const struct toolbox *toolbox, const char *name, enum tool *tool,
                  struct error *error);

/* Fills in the rest of a `use` whose tool is set. `arguments` may be NULL. */
bool tool_read_arguments(struct tool_use *use, json_t *arguments, struct error *error);

/* After that: reads what hutch knows of `_meta`, which may be NULL. */
bool tool_read_meta(struct tool_use *use, const json_t *meta, struct error *error);

/* The command line as it would be if an argument could have any size. */
string_list tool_command(const struct toolbox *toolbox, const struct tool_use *use,
                         struct arena *arena);

/* The descriptors of the job's input and script are the caller's to close. */
bool tool_prepare_job(const struct toolbox *toolbox, const struct tool_use *use, struct job *job,
                      struct error *error);
