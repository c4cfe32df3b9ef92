/*
 * What a command prints to a terminal is a program for that terminal. This filter passes on the
 * part that draws, and keeps back what reaches further: the clipboard, files, other programs.
 *
 * Terminals disagree about malformed sequences. So each one is held until it is understood, and
 * then passed on in a regular form or not at all.
 */
#pragma once

#include "base/text.h"
#include "spec/spec.h"

/* Follows a stream of text that hutch's own lines are going to be added to. */
struct lines {
    size_t column;
    bool differs;     /* this line does not begin as hutch's do */
    bool is_imitated; /* one did */
};

void lines_add(struct lines *lines, const char *bytes, size_t size);

/* Starts as `{allowed, .out.arena = arena}`. */
struct escapes {
    enum escapes_mode allowed;
    struct buffer out; /* what is to be shown; the caller empties it */
    struct lines lines;
    int64_t asked_at;          /* when the terminal was last asked a question, or 0 */
    enum escapes_mode missing; /* the least that would have let through what was kept back */

    enum { IN_TEXT, IN_ESCAPE, IN_CSI, IN_STRING_START, IN_STRING } state;
    const struct string_rule *string; /* of the string that is passing; NULL if it is dropped */
    char held[256], character[4];
    size_t held_size, character_size;
    uint64_t changed;   /* a bit for each setting that is to be undone */
    unsigned keyboards; /* entries on the stack of kitty's keyboard protocol */

    char line[1024]; /* what was shown after the last newline, if it fits */
    size_t line_size;
    int64_t line_began;
};

void escapes_filter(struct escapes *escapes, const char *bytes, size_t size);

/* False in the middle of a sequence, and while a program such as an editor has the screen. */
bool escapes_can_interject(const struct escapes *escapes);

/* Adds lines of hutch's own in place of the unfinished line, and then that line again. */
void escapes_interject(struct escapes *escapes, const string_list *lines);

/* Whether a program such as an editor has the screen. */
bool escapes_on_other_screen(const struct escapes *escapes);

/*
 * What goes before and after a question of hutch's, so that it can be read whatever the command has
 * set. It stands in place of the unfinished line, or on a screen of its own.
 */
void escapes_step_aside(struct escapes *escapes, bool to_own_screen, struct buffer *out);
void escapes_step_back(const struct escapes *escapes, bool from_own_screen, struct buffer *out);

/* Adds what puts the terminal back as it was, which is nothing if the command did so itself. */
void escapes_finish(struct escapes *escapes);
