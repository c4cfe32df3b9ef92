/* One command line of bubblewrap's, turned into a plan. */
#pragma once

#include "plan/plan.h"

/* Arguments, those of --args included; and the bytes of one descriptor. */
enum { MAX_WORDS = 100000, MAX_DATA = 256 << 20 };

enum line_action { LINE_RUN, LINE_HELP, LINE_VERSION, LINE_USAGE };

struct line {
    struct arena *arena;
    enum line_action action;
    struct plan plan;

    bool level_prefix, die_with_parent;
    bool user_namespace_is_optional;
    int info_fd, status_fd, block_fd, sync_fd, user_namespace, pid_namespace; /* or -1 */
    string_list lock_files;                                                   /* inside */

    /* What the flags have said so far, for the flags to come and for the last steps. */
    int unshared; /* CLONE_NEW* */
    bool tries_user_namespace, new_session, has_only_filter, in_args;
    uint64_t dropped_capabilities, added_capabilities;
    string_list layers; /* of the next overlay, from the bottom up */
    mode_t perms;       /* with S_IFMT set, or 0 */
    uint64_t size;
    size_t word_count;
    const char *argv0;
    string_list given, warnings;
};

/*
 * `words` and `envp` end with NULL. Reads the descriptors that flags name and resolves the sources
 * of binds, and changes nothing else. Errors are worded as bubblewrap words them.
 */
bool line_read(struct line *line, struct arena *arena, char *const *words, char *const *envp,
               struct error *error);

/* Whether HUTCH_MEMORY or one of its kin is in force. */
bool line_is_limited(const struct line *line);

/* descriptors.c. One that a flag names serves that flag alone, and does not reach the command. */

/* The descriptor with the number `word`, or -1. `what` it is for goes into the error. */
int descriptor_claim(const char *word, const char *what, struct error *error);

/* Claims it and reads it to the end. NULL on failure. */
const char *descriptor_read(struct arena *arena, const char *word, const char *what, size_t *size,
                            struct error *error);

/* Closes those that were meant for the command, so that its peers see when it closes its own. */
void descriptors_let_go(struct arena *arena);

/* messages.c. They are bubblewrap's, because programs match on them to choose a fallback. */

/* Prints "bwrap: ..." as one escaped line on standard error. `level` is one of syslog's. */
void message_print(const struct line *line, int level, const char *text);

/* Words the reason why a command never ran as bubblewrap would. `mount` may be NULL. Returns false.
 */
bool message_reword(const struct line *line, const struct error *cause, const struct mount *mount,
                    struct error *error);

/* locks.c */

/* Has --lock-file and --sync-fd held for as long as the sandbox, which stands, is there. */
bool hold_locks(struct line *line, int root, int pidfd, struct error *error);
