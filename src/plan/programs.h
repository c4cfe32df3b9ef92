/* Folders of the host's PATH that a command can write to, and what a new name in one amounts to. */
#pragma once

#include "base/table.h"

struct path_folder {
    const char *spelled; /* absolute, and with its links, as the host's shell will follow it */
    const char *path;    /* where that leads now. It need not exist. */
    size_t position;     /* it comes before this entry of the PATH, and those after it */
    bool is_conda;
    struct table names; /* of the programs that it has now, as a set */
};

struct host_programs {
    string_list path; /* the caller's PATH, with each entry made absolute */
    LIST(struct path_folder) folders;
    struct table configured; /* the key of a git setting that runs a program, by its bare name */
};

enum shadow {
    SHADOW_NONE,      /* the host has no such program, or the folder is there to replace it */
    SHADOW_PLAUSIBLE, /* the host's is of the kind that gets installed in this folder */
    SHADOW_FOREIGN,
};

/* Whether hutch, git or a hook runner calls a program of this name without being asked. */
bool is_called_unasked(const char *name);

/* Judges a new name in the folder. `*hosts` becomes the program that it hides, or its name. */
enum shadow shadow_of(struct arena *arena, const struct host_programs *programs,
                      const struct path_folder *folder, const char *name, const char **hosts);
