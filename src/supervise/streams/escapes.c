/* The sequences are named as in xterm's "Control Sequences". The patterns leave out their ESC. */
#include "supervise/streams/escapes.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/minmax.h"

enum { ENQ = 5, BEL = 7, SHIFT_OUT = 14, SHIFT_IN = 15, CAN = 24, SUB = 26, ESC = 27, DEL = 127 };

#define END_OF_STRING "\033\\"

void lines_add(struct lines *lines, const char *bytes, size_t size)
{
    static const char own[] = "hutch:";
    for (const char *byte = bytes; byte < bytes + size; byte++) {
        if (*byte == '\n' || *byte == '\r') {
            *lines = (struct lines){.is_imitated = lines->is_imitated};
        } else if (lines->column < strlen(own)) {
            lines->differs |= *byte != own[lines->column++];
            lines->is_imitated |= lines->column == strlen(own) && !lines->differs;
        }
    }
}

/* What can be left changed, in the order in which it is undone. */

enum { SCREEN, MARGINS, STYLE, CHARACTER_SET, SHIFT, KEYPAD, OTHER_KEYS, COLOURS, FIRST_MODE };

/* clang-format off */
static const char *const undoings[] = {
    [SCREEN] = "\033[?1049l", [MARGINS] = "\0337\033[r\0338", [STYLE] = "\033[m",
    [CHARACTER_SET] = "\033(B", [SHIFT] = "\017", [KEYPAD] = "\033>", [OTHER_KEYS] = "\033[>4m",
    [COLOURS] = "\033]104\a\033]110\a\033]111\a\033]112\a",
    /* Any other sequence with the number of one of these modes changes it. */
    "\033[2l", "\033[4l", "\033[20l", "\033[?1l", "\033[?5l", "\033[?6l", "\033[?7h", "\033[?9l",
    "\033[?25h", "\033[?47l", "\033[?66l", "\033[?69l", "\033[?1000l", "\033[?1002l", "\033[?1003l",
    "\033[?1004l", "\033[?1005l", "\033[?1006l", "\033[?1015l", "\033[?1016l", "\033[?1047l",
    "\033[?2004l", "\033[?2026l", "\033[?2031l", "\033[?2048l",
};
/* clang-format on */

static void mark(struct escapes *escapes, size_t setting, bool is_changed)
{
    uint64_t bit = UINT64_C(1) << setting;
    escapes->changed = is_changed ? escapes->changed | bit : escapes->changed & ~bit;
}

/* With everything allowed the bytes pass as they came, and are only followed here. */
static void show(struct escapes *escapes, const char *bytes, size_t size)
{
    if (escapes->allowed != ESCAPES_ALL)
        buffer_add(&escapes->out, bytes, size);
}

static void show_held(struct escapes *escapes)
{
    show(escapes, "\033", 1);
    show(escapes, escapes->held, escapes->held_size);
}

static bool held_is(const struct escapes *escapes, const char *pattern)
{
    return fnmatch(pattern, escapes->held, 0) == 0;
}

/* Control sequences. These functions say whether the one that is held may pass. */

static bool take_modes(struct escapes *escapes, char final)
{
    bool is_private = escapes->held[1] == '?';
    for (char *at = escapes->held + is_private; at; at = strchr(at, ';')) {
        unsigned long mode = strtoul(at + 1, &at, 10);
        /* As a VT52 or a Tektronix, the terminal would read what follows by other rules. */
        if (is_private && mode == (final == 'l' ? 2 : 38))
            return false;
        if (is_private && mode == 1049)
            mark(escapes, SCREEN, final == 'h');
        for (size_t i = FIRST_MODE; i < COUNT(undoings); i++) {
            char *usual;
            if ((undoings[i][2] == '?') == is_private &&
                strtoul(undoings[i] + 2 + is_private, &usual, 10) == mode)
                mark(escapes, i, final != *usual);
        }
    }
    return true;
}

static bool take_csi(struct escapes *escapes, char final)
{
    char kind = escapes->held[1], before = escapes->held[escapes->held_size - 2];
    bool is_plain = !strchr("<=>?", kind) && before >= '0';
    unsigned long number = strtoul(escapes->held + (is_plain ? 1 : 2), NULL, 10);

    /* The printer and the status line swallow all that follows. A title would come back as keys. */
    if (final == 'i' || (final == '}' && before == '$') ||
        (final == 't' && is_plain && number >= 20 && number != 22 && number != 23))
        return false;
    if (strchr("cnxy", final) || (final == 't' && number >= 11 && number <= 19) ||
        (strchr("pw", final) && before == '$') || (final == 'q' && kind == '>') ||
        (strchr("muS", final) && kind == '?'))
        escapes->asked_at = clock_now();

    if (final == 'h' || final == 'l')
        return take_modes(escapes, final);
    if (final == 'm' && is_plain)
        mark(escapes, STYLE, strspn(escapes->held, "[0;m") < escapes->held_size);
    if (final == 'm' && kind == '>' && number == 4)
        mark(escapes, OTHER_KEYS, held_is(escapes, "*;[1-9]m"));
    if (final == 'r' && is_plain)
        mark(escapes, MARGINS, escapes->held_size > strlen("[;r"));
    if (final == 'u' && kind == '>')
        escapes->keyboards++;
    if (final == 'u' && kind == '<')
        escapes->keyboards -= (unsigned)MIN(MAX(number, 1), escapes->keyboards);
    return true;
}

static bool take_escape(struct escapes *escapes)
{
    const char *held = escapes->held;
    if (*held == '(')
        mark(escapes, CHARACTER_SET, !same(held, "(B"));
    if (*held == '=' || *held == '>')
        mark(escapes, KEYPAD, *held == '=');
    if (*held == 'Z')
        escapes->asked_at = clock_now();
    if (*held == 'c')
        escapes->changed &= 1 << COLOURS;
    /* Outside UTF-8, single bytes begin sequences. A string has been given its end already. */
    return (*held != '%' || same(held, "%G")) && *held != '\\';
}

/* Control strings. Each terminal invents its own, so one that is not listed is dropped. */

/* This much of a string decides which it is. */
enum { STRING_START = 24 };

static const struct string_rule {
    const char *pattern;
    enum escapes_mode needs;
    enum { PLAIN, COLOUR, QUESTION, CLIPBOARD } kind;
} string_rules[] = {
    {"][012];*"}, /* the title */
    {"k*"},       /* the title, in tmux and screen */
    {"]8;*"},     /* a link */
    {"]9;4;*"},   /* a progress bar */
    {"]22;*"},    /* the mouse pointer */
    {"]133;*"},   /* where a prompt is */
    {"]4;*", .kind = COLOUR},
    {"]1[012];*", .kind = COLOUR},
    {"]104"}, /* these put colours back */
    {"]104;*"},
    {"]11[012]"},
    {"]11[012];"},
    {"P[$+]q*", .kind = QUESTION},
    {"]52;*[?]*", ESCAPES_ALL}, /* reads the clipboard */
    {"]52;*", ESCAPES_CLIPBOARD, CLIPBOARD},
    /* The user would miss these, and so is told: pictures, notifications, files, clipboards. */
    {"_Ga=[tT]*", ESCAPES_ALL},
    {"]1337;[CFM][oiu][pl]*", ESCAPES_ALL},
    {"]9;*", ESCAPES_ALL},
    {"]777;notify;*", ESCAPES_ALL},
    {"]5[15][12][23];*", ESCAPES_ALL},
};

static const struct string_rule sixel_picture = {"P"};

static void follow_string(struct escapes *escapes, char byte)
{
    if (escapes->string->kind == QUESTION || (escapes->string->kind == COLOUR && byte == '?'))
        escapes->asked_at = clock_now();
    else if (escapes->string->kind == COLOUR && !strchr("]0123456789;", byte))
        mark(escapes, COLOURS, true);
}

static void judge_string(struct escapes *escapes)
{
    const char *held = escapes->held;
    const struct string_rule *rule = NULL;
    if (*held == 'P' && held[1 + strspn(held + 1, "0123456789;")] == 'q')
        rule = &sixel_picture;
    for (size_t i = 0; i < COUNT(string_rules) && !rule; i++)
        if (held_is(escapes, string_rules[i].pattern))
            rule = &string_rules[i];
    if (rule && rule->needs > escapes->allowed) {
        escapes->missing = MAX(escapes->missing, rule->needs);
        rule = NULL;
    }

    escapes->state = IN_STRING;
    if (!(escapes->string = rule))
        return;
    show_held(escapes);
    for (; *held; held++)
        follow_string(escapes, *held);
}

static void end_string(struct escapes *escapes, const char *end)
{
    if (escapes->state == IN_STRING_START)
        judge_string(escapes);
    if (escapes->state == IN_STRING && escapes->string)
        show(escapes, end, strlen(end));
    escapes->state = IN_TEXT;
}

/* One character at a time. */

static void hold(struct escapes *escapes, const char *bytes, size_t size)
{
    if (escapes->held_size + size < sizeof escapes->held) {
        memcpy(escapes->held + escapes->held_size, bytes, size);
        escapes->held[escapes->held_size + size] = '\0';
    }
    escapes->held_size += size;
}

static void take_text(struct escapes *escapes, const char *bytes, size_t size)
{
    show(escapes, bytes, size);
    if (!(escapes->changed & 1 << SCREEN))
        lines_add(&escapes->lines, bytes, size);
}

/* A terminal obeys one in the middle of a sequence too, but in a string it may do anything. */
static void take_control(struct escapes *escapes, char byte)
{
    bool in_string = escapes->state >= IN_STRING_START;
    if (byte == ESC || byte == CAN || byte == SUB) {
        end_string(escapes, END_OF_STRING);
        escapes->state = byte == ESC ? IN_ESCAPE : IN_TEXT;
        escapes->held_size = 0;
    } else if (in_string && byte == BEL && *escapes->held == ']') {
        end_string(escapes, "\a");
    } else if (!in_string && (byte == '\n' || byte == '\r')) {
        take_text(escapes, &byte, 1);
    } else if (!in_string) {
        show(escapes, &byte, 1);
        if (byte == SHIFT_OUT || byte == SHIFT_IN)
            mark(escapes, SHIFT, byte == SHIFT_OUT);
        if (byte == ENQ)
            escapes->asked_at = clock_now();
    }
}

static void continue_sequence(struct escapes *escapes, char byte)
{
    bool is_first = !escapes->held_size, in_csi = escapes->state == IN_CSI;
    hold(escapes, &byte, 1);
    if (is_first && strchr("[]PX^_k", byte)) {
        escapes->state = byte == '[' ? IN_CSI : IN_STRING_START;
    } else if (byte >= (in_csi ? '@' : '0')) {
        escapes->state = IN_TEXT;
        if (escapes->held_size < sizeof escapes->held &&
            (in_csi ? take_csi(escapes, byte) : take_escape(escapes)))
            show_held(escapes);
    }
}

static void take_character(struct escapes *escapes, const char *bytes, size_t size)
{
    unsigned char first = (unsigned char)*bytes;
    if (first < ' ' || first == DEL) {
        take_control(escapes, *bytes);
    } else if (escapes->state == IN_STRING_START) {
        hold(escapes, bytes, size);
        if (escapes->held_size >= STRING_START)
            judge_string(escapes);
    } else if (escapes->state == IN_STRING) {
        /* A question mark would turn a write to the clipboard into a read. */
        if (!escapes->string || (escapes->string->kind == CLIPBOARD && first == '?'))
            return;
        show(escapes, bytes, size);
        follow_string(escapes, *bytes);
    } else if (escapes->state == IN_TEXT || first > DEL) {
        escapes->state = IN_TEXT;
        take_text(escapes, bytes, size);
    } else {
        continue_sequence(escapes, *bytes);
    }
}

/* The controls from 0x80 to 0x9f stand for ESC and a letter, as bytes and as characters alike. */
static void end_character(struct escapes *escapes)
{
    const unsigned char *bytes = (unsigned char *)escapes->character;
    size_t size = escapes->character_size;
    escapes->character_size = 0;
    if (size && utf8_length(escapes->character, size) == size) {
        if (bytes[0] != 0xc2 || bytes[1] >= 0xa0)
            take_character(escapes, escapes->character, size);
        return;
    }
    for (size_t i = 0; i < size; i++)
        if (bytes[i] >= 0xa0)
            take_character(escapes, escapes->character + i, 1);
}

static void take_byte(struct escapes *escapes, char byte)
{
    if (escapes->character_size && (byte & 0xc0) != 0x80)
        end_character(escapes);
    if (!(byte & 0x80)) {
        take_character(escapes, &byte, 1);
        return;
    }
    escapes->character[escapes->character_size++] = byte;
    unsigned char first = (unsigned char)*escapes->character;
    if (escapes->character_size == (first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc0 ? 2 : 1))
        end_character(escapes);
}

static void keep_line(struct escapes *escapes, const char *shown, size_t size)
{
    const char *newline = memrchr(shown, '\n', size);
    if (newline) {
        size -= (size_t)(newline + 1 - shown);
        shown = newline + 1;
        escapes->line_size = 0;
        escapes->line_began = clock_now();
    }
    if (escapes->line_size + size <= sizeof escapes->line)
        memcpy(escapes->line + escapes->line_size, shown, size);
    escapes->line_size += size;
}

void escapes_filter(struct escapes *escapes, const char *bytes, size_t size)
{
    size_t start = escapes->out.size;
    if (escapes->allowed == ESCAPES_ALL)
        buffer_add(&escapes->out, bytes, size);
    for (const char *end = bytes + size; bytes < end;) {
        const char *plain = bytes;
        if (escapes->state == IN_TEXT && !escapes->character_size)
            while (plain < end && *plain >= ' ' && *plain < DEL)
                plain++;
        if (plain > bytes)
            take_text(escapes, bytes, (size_t)(plain - bytes));
        else
            take_byte(escapes, *plain++);
        bytes = plain;
    }
    keep_line(escapes, buffer_text(&escapes->out) + start, escapes->out.size - start);
}

bool escapes_can_interject(const struct escapes *escapes)
{
    return escapes->state == IN_TEXT && !escapes->character_size &&
           !(escapes->changed & (1 << SCREEN | 1 << CHARACTER_SET | 1 << SHIFT));
}

void escapes_interject(struct escapes *escapes, const string_list *lines)
{
    struct buffer *out = &escapes->out;
    bool can_repeat = escapes->line_size <= sizeof escapes->line;
    buffer_add_text(out, can_repeat ? "\r\033[K" : "\r\n");
    each (line, lines)
        buffer_printf(out, "\033[mhutch: %s\033[K\r\n", text_escape(out->arena, *line));
    buffer_add(out, escapes->line, can_repeat ? escapes->line_size : 0);
}

bool escapes_on_other_screen(const struct escapes *escapes)
{
    return escapes->changed & 1 << SCREEN;
}

/* The settings that change where text lands, or how it looks. */
static bool affects_text(size_t setting)
{
    static const char modes[] = "[4l [?5l [?6l [?7h [?69l [?2026l";
    return (setting >= MARGINS && setting <= CHARACTER_SET) || setting == COLOURS ||
           (setting >= FIRST_MODE && is_one_of(undoings[setting] + 1, modes));
}

void escapes_step_aside(struct escapes *escapes, bool to_own_screen, struct buffer *out)
{
    if (escapes->state != IN_TEXT)
        buffer_add_text(out, END_OF_STRING);
    escapes->string = NULL;
    if (to_own_screen && !escapes_on_other_screen(escapes))
        buffer_add_text(out, "\033[?1049h");
    for (size_t i = 0; i < COUNT(undoings); i++)
        if (escapes->changed >> i & 1 && affects_text(i))
            buffer_add_text(out, undoings[i]);
    buffer_printf(out, "%s%s", undoings[SHIFT], escapes->keyboards ? "\033[>0u" : "");
    bool can_repeat = escapes->line_size <= sizeof escapes->line;
    buffer_add_text(out, to_own_screen ? "\033[H" : can_repeat ? "\r" : "\r\n");
}

void escapes_step_back(const struct escapes *escapes, bool from_own_screen, struct buffer *out)
{
    buffer_add_text(out, escapes->keyboards ? "\033[<u" : "");
    if (from_own_screen)
        buffer_add_text(out, escapes_on_other_screen(escapes) ? "\033[H\033[J" : undoings[SCREEN]);
    else if (escapes->line_size <= sizeof escapes->line && escapes->state == IN_TEXT)
        buffer_add(out, escapes->line, escapes->line_size);
}

void escapes_finish(struct escapes *escapes)
{
    end_character(escapes);
    if (escapes->allowed == ESCAPES_ALL && escapes->state != IN_TEXT)
        buffer_add_text(&escapes->out, END_OF_STRING END_OF_STRING);
    end_string(escapes, END_OF_STRING);
    if (escapes->keyboards)
        buffer_printf(&escapes->out, "\033[<%uu", escapes->keyboards);
    for (size_t i = 0; i < COUNT(undoings); i++)
        if (escapes->changed >> i & 1)
            buffer_add_text(&escapes->out, undoings[i]);
}
