/* What the parts of plan_toolchains share. profiles/toolchains.list explains each key. */
#pragma once

#include "planner/steps.h"

/* list.c */

/* The lines of one entry. Its name is the value of "toolchain". */
struct toolchain {
    const char *start, *end;
};
typedef LIST(struct toolchain) toolchain_list;

toolchain_list toolchains_read(struct arena *arena);

/* The words of every line with this key, between spaces; NULL if there is no such line. */
const char *toolchain_value(struct arena *arena, const struct toolchain *toolchain,
                            const char *key);
string_list toolchain_words(struct arena *arena, const struct toolchain *toolchain,
                            const char *key);

/* A "~/..." or "$NAME/..." from the list as a path; NULL if the variable names none. */
const char *toolchain_place(const struct planner *planner, const char *pattern);

/* Where it is installed if nobody says otherwise; NULL if there is no such place. */
const char *toolchain_usual_root(const struct planner *planner, const struct toolchain *toolchain);

/* show.c */

/* A toolchain at one root. */
struct choice {
    const struct toolchain *toolchain;
    const char *root;
    struct origin origin;
    bool exists; /* if not, it is chosen only so that its downloads can be kept */
};

/* A host path without links, and a name that it gets inside. */
struct shown {
    const char *source, *dest;
    struct origin origin;
};

struct selection {
    struct planner *planner;
    LIST(struct choice) choices;
    LIST(struct shown) shown;
};

/* If the root was `guessed` from the look of a folder, links that leave it are not followed. */
void select_toolchain(struct selection *selection, const struct toolchain *toolchain,
                      const char *root, bool guessed);

/* One file or folder, under this name and under its real one. */
void select_path(struct selection *selection, const char *path, struct origin origin);

/* Whether something selected, or a mount that is not a toolchain's, decides what is at `path`. */
bool is_settled(const struct selection *selection, const char *path);

/* Whether the workspace, or an option of the caller's, decides what is at `path` inside. */
bool is_ruled(const struct planner *planner, const char *path);

/* Whether a host path without links is narrow enough to be shown unasked. */
bool may_show(const struct planner *planner, const char *path);

void show_selection(struct selection *selection);

/* excerpt.c */

/*
 * The named tables of a TOML text and their subtables, less each line that may be a credential.
 * `text` is taken apart in place, so that the rest of it is copied nowhere.
 */
const char *toml_excerpt(struct arena *arena, char *text, const string_list *tables);

/* downloads.c */

void plan_downloads(struct selection *selection);
