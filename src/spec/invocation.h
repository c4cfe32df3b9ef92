/* One use of hutch: a policy, and the arguments of the command that was named. */
#pragma once

#include "base/table.h"
#include "spec/spec.h"

/* What is to run in the sandbox. */
struct command_line {
    string_list words;
    const char *shell_text; /* -c */
    bool interactive;       /* hutch shell */
    const char *workdir;    /* where an image's entry point starts, unless --chdir says */
};

enum structure_mode { STRUCTURE_AUTO, STRUCTURE_YES, STRUCTURE_NO };

struct mcp_arguments {
    const char *tools, *join, *name_try;
    uint64_t max_calls;
    bool fresh;
    enum structure_mode structured;
};

struct draft_arguments {
    bool stat, ignored, force, merge;
};

struct prune_arguments {
    bool dry_run;
    uint64_t max_size;
};

struct live_arguments {
    const char *name;
    uint64_t idle_ms;
    bool detach, follow, all, tty;
};

struct invocation {
    struct spec spec;
    struct command_line command; /* for `draft` and `prune` the words are operands */
    bool help, json, quiet, read_ahead;
    bool revoke;     /* hutch trust */
    uint64_t ask_fd; /* 0 for none */
    struct mcp_arguments mcp;
    struct draft_arguments draft;
    struct prune_arguments prune;
    struct live_arguments live;
    char *const *env;         /* in which "~" and the user's own profiles were found */
    const char *project_text; /* of the trusted .hutch.conf, or NULL */
    struct table files;       /* the text of each file of settings that has been read */
};
