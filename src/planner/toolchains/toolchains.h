/* What the parts of plan_toolchains share. profiles/toolchains.list explains each key. */
#pragma once

#include "planner/steps.h"

/* The lines of one entry in the list. Every run reads it, so nothing is copied until needed. */
struct toolchain {
    const char *start, *end;
    string_list signs; /* the words of its `for` line */
};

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

struct search {
    struct planner *planner;
    struct plan *plan;
    struct arena *arena;
    LIST(struct toolchain) toolchains;
    LIST(struct choice) roots; /* every entry's, as patterns; filled when first needed */
    string_list folders;       /* of the PATH */
    struct table venvs;        /* already followed, as a set */
    string_list real_folders;  /* found to exist, with no link on the way */
    struct table listings;     /* the names in each folder that was listed */
    LIST(struct choice) choices;
    LIST(struct shown) shown;
};

/* toolchains.c: the current directory, and each folder above it up to the workspace. */
string_list project_folders(const struct plan *plan, struct arena *arena);

/* list.c */

void read_toolchains(struct search *search);

/* The words of every line with this key, and the first of them or NULL. */
string_list words_of(struct search *search, const struct toolchain *toolchain, const char *key);
const char *word_of(struct search *search, const struct toolchain *toolchain, const char *key);

/* A word from the list as a path, which is taken from `root`; NULL if its variable names none. */
const char *place_of(struct search *search, const char *root, const char *word);

/* Where it is installed if nobody says otherwise. */
const char *usual_root(struct search *search, const struct toolchain *toolchain);

/* show.c */

/* Like resolve, for a folder or else a regular file, and with no system call where it is known. */
const char *find_real(struct search *search, const char *path, bool *is_folder);

/* If the root was `guessed` from the look of a folder, links that leave it are not followed. */
void select_toolchain(struct search *search, const struct toolchain *toolchain, const char *root,
                      bool guessed);

/* A file or folder, under this name and its real one. With a `fence`, it must lie within that. */
void select_path(struct search *search, const char *path, const char *fence, struct origin origin);

/* Whether something selected, or a mount that is not a toolchain's, decides what is at `path`. */
bool is_settled(const struct planner *planner, const char *path);

/* Whether the workspace, or an option of the caller's, decides what is at `path` inside. */
bool is_ruled(const struct planner *planner, const char *path);

/* Whether a host path without links is narrow enough to be shown unasked. */
bool may_show(const struct planner *planner, const char *path);

void show_selection(struct search *search);

/* Follows every mount of a toolchain's, since it acts on what they show. */
void hide_credentials(struct search *search, const struct choice *choice);

/* venvs.c */

/* The folder of a virtualenv's interpreter; "" if it names none, and NULL if it is no virtualenv.
 */
const char *venv_home(struct arena *arena, const char *venv);

/* excerpt.c */

/*
 * The named tables of a TOML text and their subtables, less each line that may be a credential.
 * `text` is taken apart in place, so that the rest of it is copied nowhere.
 */
const char *toml_excerpt(struct arena *arena, char *text, const string_list *tables);

/* The named tables or keys of a host file that is not shown otherwise; "" if it has none. */
const char *read_excerpt(struct planner *planner, const char *path, const string_list *names);

/* downloads.c */

void plan_downloads(struct search *search);

/* cache.c: mounts the workspace's build cache at `dest`. False if none is kept. */
bool mount_cache(struct planner *planner, const char *dest);

/* pnpm.c */
void pin_pnpm_store(struct search *search, const struct choice *pnpm);
