/*
 * The kernel keeps no trace of a refused write, nor of a file that was passed over as empty. So
 * this goes by the few commands that say plainly what they do to their operands.
 */
#include "base/path.h"
#include "base/text.h"
#include "report/hints/hints.h"
#include "sandbox/init/file_tool.h"

enum { MAX_OPERANDS = 256 };

struct reader {
    struct arena *arena;
    const struct plan *plan;
    operand_list operands;
    bool has_moved; /* after a `cd`, a path is anyone's guess */
};

static void add(struct reader *reader, enum operand_use use, const char *word)
{
    const struct plan *plan = reader->plan;
    if (!*word || *word == '-' || reader->has_moved || reader->operands.count == MAX_OPERANDS)
        return;
    const char *path = starts_with(word, "~/") || starts_with(word, "$HOME/")
                           ? path_join(reader->arena, plan->home, strchr(word, '/') + 1)
                           : path_join(reader->arena, plan->cwd, word);
    *list_push(reader->arena, &reader->operands) =
        (struct operand){path_clean(reader->arena, path), use};
}

/* Whether it is a cluster of short options with that letter, as -czf has "c". */
static bool has_letter(const char *word, char letter)
{
    return word[0] == '-' && word[1] != '-' && strchr(word, letter);
}

/* With an option that filters or moves them, the operands do not tell what is stored. */
static bool stores_operands(const char *program, const string_list *words)
{
    bool is_tar = is_one_of(program, "tar bsdtar"), stores = same(program, "rsync");
    for (size_t i = 1; i < words->count; i++) {
        const char *word = words->items[i];
        const char *letters = word[0] == '-' ? word + 1 : is_tar && i == 1 ? word : "";
        if (is_one_of(word, "--exclude* --filter* --files-from* --dir* --dry-run --no-recursion") ||
            (*letters != '-' && strpbrk(letters, is_tar ? "CX" : "CFfn")))
            return false;
        stores |= is_tar && (same(word, "--create") || (*letters != '-' && strchr(letters, 'c')));
    }
    return stores;
}

static void read_command(struct reader *reader, string_list words)
{
    if (words.count > 1 && same(words.items[0], "git") && same(words.items[1], "mv"))
        words = (string_list){.items = words.items + 1, .count = words.count - 1};
    const char *program = words.count ? path_name(words.items[0]) : "";
    reader->has_moved |= is_one_of(program, "cd pushd");
    bool stores = stores_operands(program, &words), edits_in_place = false;
    each (word, &words)
        edits_in_place |=
            same(program, "sed") && (has_letter(*word, 'i') || starts_with(*word, "--in-place"));

    for (size_t at = 1; at < words.count; at++) {
        bool is_last = at == words.count - 1;
        if (same(program, "tee") || (same(program, "cp") && is_last))
            add(reader, USE_WRITE, words.items[at]);
        else if (edits_in_place || same(program, "rm") || (same(program, "mv") && !is_last))
            add(reader, USE_REMOVE, words.items[at]);
        else if (stores && !(same(program, "rsync") && is_last))
            add(reader, USE_STORE, words.items[at]);
    }
}

/* Takes one word off shell text, and the quotes off the word. */
static const char *take_word(struct arena *arena, const char **text)
{
    struct buffer word = {.arena = arena};
    const char *at = *text;
    for (char quote = 0; *at && (quote || !strchr(" \t;&|\n()<>", *at)); at++) {
        if (*at == quote || (!quote && strchr("'\"", *at))) {
            quote = quote ? '\0' : *at;
            continue;
        }
        at += *at == '\\' && quote != '\'' && at[1];
        buffer_add(&word, at, 1);
    }
    *text = at;
    return buffer_text(&word);
}

static void read_shell_text(struct reader *reader, const char *text)
{
    string_list words = {0};
    /* The lines after a << are data, and where they end is not worked out. */
    for (bool has_document = false;
         *(text += strspn(text, " \t")) && !(has_document && *text == '\n');) {
        if (*text == '#') {
            text = strchrnul(text, '\n');
        } else if (*text == '<') {
            has_document |= strspn(text, "<") == 2;
            text += strspn(text, "< \t");
            take_word(reader->arena, &text);
        } else if (strchr(";&|\n()", *text)) {
            read_command(reader, words);
            words.count = 0;
            text++;
        } else if (*text == '>') {
            text += strspn(text, "> \t");
            add(reader, USE_WRITE, take_word(reader->arena, &text));
        } else {
            const char *word = take_word(reader->arena, &text);
            if (*text != '>' || !is_one_of(word, "1 2"))
                *list_push(reader->arena, &words) = word;
        }
    }
    read_command(reader, words);
}

operand_list operands_of(struct arena *arena, const struct plan *plan, const string_list *argv)
{
    struct reader reader = {arena, plan};
    if (argv->count > 2 && same(argv->items[0], FILE_TOOL) && !same(argv->items[1], "read"))
        add(&reader, USE_WRITE, path_join(arena, plan->cwd, argv->items[2]));
    else if (argv->count > 2 && ends_with(argv->items[0], "sh") && has_letter(argv->items[1], 'c'))
        read_shell_text(&reader, argv->items[2 + (argv->count > 3 && same(argv->items[2], "--"))]);
    else
        read_command(&reader, *argv);
    return reader.operands;
}
