#include "workspace/git/formats/shell.h"

#include <limits.h>

#include "base/text.h"

enum { MAX_NESTING = 4 };

static const char name_letters[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";

struct lexer {
    struct arena *arena;
    char *const *env;
    shell_words *words;
    int nesting;
    const char *at, *program;
    struct buffer word;
    bool is_guess, is_output;
    size_t open_braces; /* of ${NAME:-DEFAULT}, while DEFAULT is being read */
};

static void split(struct lexer *lexer);

static void split_nested(const struct lexer *outer, const char *text)
{
    if (outer->nesting < MAX_NESTING)
        split(&(struct lexer){outer->arena, outer->env, outer->words, outer->nesting + 1, text,
                              .word = {outer->arena}});
}

static void add(struct lexer *lexer, const char *bytes, size_t size)
{
    if (lexer->word.size < PATH_MAX)
        buffer_add(&lexer->word, bytes, size < PATH_MAX ? size : PATH_MAX);
}

/* Whether a program can still follow this word, as it can follow `exec` or NAME=VALUE. */
static bool precedes_program(const char *word)
{
    return word[strspn(word, name_letters)] == '=' ||
           is_one_of(word, "exec env command nice time if then else elif while until do ! { }");
}

static void finish_word(struct lexer *lexer)
{
    if (!lexer->word.size)
        return;
    const char *text = arena_strdup(lexer->arena, lexer->word.bytes);
    bool is_prefix = !lexer->program && precedes_program(text);
    if (!lexer->is_output) {
        *list_push(lexer->arena, lexer->words) =
            (struct shell_word){text, is_prefix ? "" : lexer->program, lexer->is_guess};
        if (strpbrk(text, " \t\n"))
            split_nested(lexer, text);
        if (!lexer->program && !is_prefix)
            lexer->program = text;
    }
    lexer->word.size = 0;
    lexer->is_guess = lexer->is_output = false;
}

/* After "$(" or a backquote. Git runs a command at the top of the work tree. */
static void substitute_command(struct lexer *lexer, char close)
{
    const char *start = lexer->at;
    for (size_t open = 0; *lexer->at && (*lexer->at != close || open--); lexer->at++)
        open += close == ')' && *lexer->at == '(';
    const char *command = arena_strndup(lexer->arena, start, (size_t)(lexer->at - start));
    lexer->at += *lexer->at != '\0';
    lexer->is_guess |= !same(command, "pwd") && !ends_with(command, "rev-parse --show-toplevel");
    add(lexer, ".", 1);
    split_nested(lexer, command);
}

/* After "$". */
static void substitute_variable(struct lexer *lexer)
{
    bool is_braced = *lexer->at == '{';
    lexer->at += is_braced;
    const char *name = arena_strndup(lexer->arena, lexer->at, strspn(lexer->at, name_letters));
    const char *value = is_one_of(name, "PWD GIT_WORK_TREE") ? "." : env_get(lexer->env, name);
    lexer->at += strlen(name);
    if (!value && is_braced && lexer->at[*lexer->at == ':'] == '-') {
        lexer->at += 1 + (*lexer->at == ':');
        lexer->open_braces++;
        return;
    }
    if (is_braced && *(lexer->at = strchrnul(lexer->at, '}')))
        lexer->at++;
    lexer->is_guess |= !value;
    add(lexer, value ?: ".", strlen(value ?: "."));
}

static void split(struct lexer *lexer)
{
    char quote = '\0';
    while (*lexer->at && lexer->words->count < MAX_SHELL_WORDS) {
        char letter = *lexer->at++;
        bool expands = quote != '\'';
        if (letter == quote || (!quote && strchr("'\"", letter))) {
            quote = (char)(letter == quote ? '\0' : letter);
        } else if (expands && letter == '\\' && *lexer->at) {
            add(lexer, lexer->at++, 1);
        } else if (expands && letter == '`') {
            substitute_command(lexer, '`');
        } else if (expands && letter == '$' && *lexer->at == '(') {
            lexer->at++;
            substitute_command(lexer, ')');
        } else if (expands && letter == '$') {
            substitute_variable(lexer);
        } else if (expands && letter == '}' && lexer->open_braces) {
            lexer->open_braces--;
        } else if (!quote && strchr(" \t<>\n;|&()", letter)) {
            finish_word(lexer);
            lexer->at += letter == '>' && *lexer->at == '&';
            lexer->is_output |= letter == '>';
            lexer->program = strchr(" \t<>", letter) ? lexer->program : NULL;
        } else {
            add(lexer, &letter, 1);
        }
    }
    finish_word(lexer);
}

void shell_split(struct arena *arena, const char *text, char *const *env, shell_words *words)
{
    split(&(struct lexer){arena, env, words, .at = text, .word = {arena}});
}
