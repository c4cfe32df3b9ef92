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
    size_t word_count;
    struct error *error;
};

enum trait { TAKES_PERMS = 1 << 0, TAKES_SIZE = 1 << 1, TAKES_LAYERS = 1 << 2, LAST_WINS = 1 << 3 };

struct flag {
    const char *name;
    const char *words; /* "SRC DEST", which also says how many there are */
    const char *help;
    bool (*apply)(const struct use *use);
    unsigned value; /* for `apply` */
    unsigned traits;
};

/* Applies the flags at the start of `words`, and leaves the command there. */
bool line_apply_flags(struct line *line, string_list *words, struct error *error);

const char *line_help(struct arena *arena);

/* operations.c */
bool flag_bind(const struct use *use);
bool flag_bind_fd(const struct use *use);
bool flag_layer(const struct use *use);
bool flag_overlay(const struct use *use);
bool flag_data(const struct use *use);
bool flag_file(const struct use *use);
bool flag_proc(const struct use *use);
bool flag_dev(const struct use *use);
bool flag_tmpfs(const struct use *use);
bool flag_mqueue(const struct use *use);
bool flag_directory(const struct use *use);
bool flag_symlink(const struct use *use);
bool flag_seal(const struct use *use);
bool flag_chmod(const struct use *use);
bool flag_perms(const struct use *use);
bool flag_size(const struct use *use);
