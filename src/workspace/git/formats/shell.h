/* The words of a shell command, as far as they can be known without running it. */
#pragma once

#include "base/arena.h"

enum { MAX_SHELL_WORDS = 100000 };

struct shell_word {
    const char *text;    /* without quotes, and with "." for the folder that the command runs in */
    const char *program; /* the first word of its command; NULL for that word itself */
    bool is_guess;       /* a part of it has a value that cannot be known, and was taken as "." */
};
typedef LIST(struct shell_word) shell_words;

/*
 * Appends the words, up to MAX_SHELL_WORDS in all, but not the files that output goes to. A word
 * with white space in it may be a command too, as after `sh -c`, so its own words follow it.
 */
void shell_split(struct arena *arena, const char *text, char *const *env, shell_words *words);
