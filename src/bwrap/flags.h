/* The table of bubblewrap's flags, and the walk along a line of them. */
#pragma once

#include <sched.h>

#include "bwrap/line.h"

enum {
    UNSHARE_ALL = CLONE_NEWIPC | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWCGROUP,
};

/* One use of a flag. */
struct use {
    struct line *line;
    const struct flag *flag;
    const char *const *words;
};

enum trait { TAKES_PERMS = 1 << 0, TAKES_SIZE = 1 << 1, LAST_WINS = 1 << 2 };

struct flag {
    const char *name;
    const char *words; /* "SRC DEST", which also says how many there are */
    const char *help;
    bool (*apply)(const struct use *use, struct error *error);
    unsigned value; /* for `apply` */
    unsigned traits;
};

/* Applies the flags at the start of `words`, and leaves the command there. */
bool line_apply_flags(struct line *line, string_list *words, struct error *error);

const char *line_help(struct arena *arena);
