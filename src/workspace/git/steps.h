/* The steps of guarding one repository. git.c takes them in order. */
#pragma once

#include "workspace/git/git.h"

/* data.c: where a repository's data is, and which parts of it stay read-only under --git rw. */

#define GIT_DATA "git's data"

/* The folder that TOP/.git stands for, or NULL. The way there is guarded. */
const char *locate_data(struct survey *survey, const char *top);

/* The common folder of a linked work tree's `dir`; for any other, `dir` itself. */
const char *locate_common(struct survey *survey, const char *dir);

/* Whether `dir` is read-only because it lies in another repository's modules/ or worktrees/. */
bool is_in_frozen_holder(const struct git *git, const char *dir);

void guard_data(struct git *git, struct repository *repository);

/* settings.c: reads git's configuration as git would, and keeps the command from changing it. */

bool load_repository_settings(struct git *git, struct repository *repository);
bool load_user_settings(struct git *git);

/* Reads the settings of another work tree into `git->unused`. */
bool load_unused_settings(struct git *git, const char *dir, const char *name);

/* A path in a setting, as git or the shell expands it. */
const char *configured_path(const struct survey *survey, const char *value);

/* tokens.c */

/* True if the entry had something to take out. One that is left without a name is to be dropped. */
bool remove_tokens(struct arena *arena, struct config_entry *entry);

/* Shows a copy without credentials in the place of each file of settings that has some. */
void hide_git_tokens(struct git *git);

/* inside.c: generated files. */

const char *own_folder(const struct survey *survey);

/* Gives the file's path inside, or NULL if there is no text to put in one. */
const char *add_own_file(struct survey *survey, const char *name, size_t number, const char *text);

/* One step each, in outside.c, hooks.c, commands.c, variables.c and commits.c. */
void show_outside_data(struct survey *survey, struct repository *repository);
void guard_all_hooks(struct git *git, const struct repository *repository);
bool guard_commands(struct git *git, const struct repository *repository);
void pass_git_variables(struct git *git);
void set_up_commits(struct git *git, struct buffer *out);
