#include "workspace/git/formats/config.h"

#include <ctype.h>

#include "workspace/git/formats/reader.h"

struct parser {
    struct reader in;
    struct buffer word;
    struct config_entry entry;
    const char *only_name; /* of every entry in this section, or NULL */
};

/* As in git, the end of the file reads as the end of a line, and so does CR LF. */
static char next(struct parser *parser)
{
    struct reader *in = &parser->in;
    if (reader_left(in) >= 2 && in->at[0] == '\r' && in->at[1] == '\n')
        in->at++;
    return reader_left(in) ? *in->at++ : '\n';
}

static bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t' || letter == '\r';
}

static bool is_name_letter(char letter)
{
    return isascii(letter) && (isalnum((unsigned char)letter) || letter == '-');
}

static bool is_name(const char *text)
{
    const char *end = text;
    while (is_name_letter(*end))
        end++;
    return !*end && isalpha((unsigned char)*text);
}

static void add(struct parser *parser, char letter)
{
    buffer_add(&parser->word, &letter, 1);
}

static char *finish_word(struct parser *parser)
{
    char *word = arena_strndup(parser->word.arena, parser->word.bytes, parser->word.size);
    parser->word.size = 0;
    return word;
}

static bool parse_subsection(struct parser *parser)
{
    char letter;
    while (is_blank(letter = next(parser)))
        continue;
    if (letter != '"')
        return false;
    add(parser, '.');
    while ((letter = next(parser)) != '"') {
        if (letter == '\\')
            letter = next(parser);
        if (letter == '\n')
            return false;
        add(parser, letter);
    }
    return next(parser) == ']';
}

/* After the "[". The old form [section.subsection] means the same as the quoted one. */
static bool parse_section(struct parser *parser)
{
    char letter;
    while (is_name_letter(letter = next(parser)) || letter == '.')
        add(parser, (char)tolower((unsigned char)letter));
    if (is_blank(letter) ? !parse_subsection(parser) : letter != ']' || !parser->word.size)
        return false;

    /* Git ends a key at a NUL, so under [core "pager\0"] an entry of any name sets core.pager. */
    size_t size = parser->word.size;
    char *rest = finish_word(parser), *dot = strlen(rest) < size ? strrchr(rest, '.') : NULL;
    parser->only_name = dot ? dot + 1 : NULL;
    if (dot)
        *dot = '\0';
    parser->entry.section = strsep(&rest, ".");
    parser->entry.subsection = rest;
    return true;
}

static void skip_line(struct parser *parser)
{
    while (next(parser) != '\n')
        continue;
}

static bool parse_escape(struct parser *parser)
{
    static const char written[] = "tbn\\\"", meant[] = "\t\b\n\\\"";
    char letter = next(parser);
    const char *known = letter ? strchr(written, letter) : NULL;
    if (known)
        add(parser, meant[known - written]);
    return known || letter == '\n';
}

/* After the "=". */
static bool parse_value(struct parser *parser)
{
    bool quoted = false;
    size_t without_trailing_blanks = 0;
    for (char letter; (letter = next(parser)) != '\n';) {
        if (!quoted && (letter == '#' || letter == ';')) {
            skip_line(parser);
            break;
        }
        if (!quoted && is_blank(letter)) {
            if (parser->word.size)
                add(parser, letter);
            continue;
        }
        if (letter == '"')
            quoted = !quoted;
        else if (letter != '\\')
            add(parser, letter);
        else if (!parse_escape(parser))
            return false;
        without_trailing_blanks = parser->word.size;
    }
    parser->word.size = without_trailing_blanks;
    parser->entry.value = finish_word(parser);
    return !quoted;
}

static bool parse_entry(struct parser *parser, char letter)
{
    if (!isascii(letter) || !isalpha((unsigned char)letter))
        return false;
    for (; is_name_letter(letter); letter = next(parser))
        add(parser, (char)tolower((unsigned char)letter));
    while (letter == ' ' || letter == '\t')
        letter = next(parser);
    const char *name = finish_word(parser);
    parser->entry.name = parser->only_name ?: name;
    parser->entry.value = NULL;
    return letter == '\n' || (letter == '=' && parse_value(parser));
}

bool gitconfig_parse(struct arena *arena, const char *bytes, size_t size, config_list *entries)
{
    struct parser parser = {{bytes, bytes + size}, {.arena = arena}, {.section = ""}};
    if (size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0)
        parser.in.at += 3;

    while (reader_left(&parser.in)) {
        char letter = next(&parser);
        if (letter == '#' || letter == ';') {
            skip_line(&parser);
        } else if (letter == '[') {
            if (!parse_section(&parser))
                return false;
        } else if (letter != '\n' && !is_blank(letter)) {
            if (!parse_entry(&parser, letter))
                return false;
            *list_push(arena, entries) = parser.entry;
        }
    }
    return true;
}

static void add_quoted(struct buffer *out, const char *text)
{
    buffer_add_text(out, "\"");
    for (size_t plain; text[plain = strcspn(text, "\"\\\n")]; text += plain + 1) {
        buffer_add(out, text, plain);
        buffer_add(out, (char[]){'\\', text[plain] == '\n' ? 'n' : text[plain]}, 2);
    }
    buffer_add_text(out, text);
    buffer_add_text(out, "\"");
}

void gitconfig_format(struct buffer *out, const struct config_entry *entry)
{
    if (!is_name(entry->name))
        return;
    buffer_add_text(out, "[");
    buffer_add_text(out, entry->section);
    if (entry->subsection) {
        buffer_add_text(out, " ");
        add_quoted(out, entry->subsection);
    }
    buffer_add_text(out, "]\n\t");
    buffer_add_text(out, entry->name);
    if (entry->value) {
        buffer_add_text(out, " = ");
        add_quoted(out, entry->value);
    }
    buffer_add_text(out, "\n");
}

void gitconfig_set(struct buffer *out, const char *section, const char *subsection,
                   const char *name, const char *value)
{
    if (value)
        gitconfig_format(out, &(struct config_entry){section, subsection, name, value});
}

const char *after_prefix(const char *text, const char *prefix)
{
    return text && starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}

bool gitconfig_is(const struct config_entry *entry, const char *key)
{
    key = key[0] == entry->section[0] ? after_prefix(after_prefix(key, entry->section), ".") : NULL;
    if (key && entry->subsection)
        key = after_prefix(after_prefix(key, key[0] == '*' ? "*" : entry->subsection), ".");
    return key && same(key, entry->name);
}

const char *gitconfig_value(const config_list *entries, const char *key)
{
    const char *value = NULL;
    each (entry, entries)
        if (gitconfig_is(entry, key))
            value = entry->value ?: "true";
    return value;
}

const char *pointer_parse(struct arena *arena, const char *bytes, size_t size, const char *prefix)
{
    while (size && (bytes[size - 1] == '\n' || bytes[size - 1] == '\r'))
        size--;
    const char *path = after_prefix(arena_strndup(arena, bytes, size), prefix);
    return path && path[0] ? path : NULL;
}
