#include "spec/flags.h"

#include <unistd.h>

#include "base/text.h"
#include "spec/profile.h"

struct flag {
    const struct option_entry *option;
    const char *value;
};

/* Reading goes on after a fault, to learn how the caller wants it reported. */
struct reader {
    struct arena *arena;
    enum audience audience;
    char *const *words;
    LIST(struct flag) flags;
    struct error *error; /* takes the first fault */
    struct error later;
    bool failed;
};

static struct error *fault(struct reader *reader)
{
    bool first = !reader->failed;
    reader->failed = true;
    return first ? reader->error : &reader->later;
}

static void take(struct reader *reader, const struct option_entry *option, const char *value)
{
    if (!value)
        value = !option->value ? "yes" : *reader->words ? *reader->words++ : NULL;
    if (!(option->audience & reader->audience))
        fail(fault(reader), "--%s is not an option of this command", option->name);
    else if (!value)
        fail(fault(reader), "--%s needs a value: %s", option->name, option->value);
    else
        *list_push(reader->arena, &reader->flags) = (struct flag){option, value};
}

static void read_long(struct reader *reader, const char *word)
{
    size_t size = strcspn(word, "=");
    const char *name = arena_strndup(reader->arena, word, size);
    const struct option_entry *option = option_find(name);
    if (option) {
        take(reader, option, word[size] ? word + size + 1 : NULL);
    } else if (!(option = option_nearest(name))) {
        fail(fault(reader), "unknown option --%s; --help lists them", name);
    } else {
        fail(fault(reader), "unknown option --%s; did you mean --%s?", name, option->name);
        if (option->value && !word[size] && *reader->words && **reader->words != '-')
            reader->words++;
    }
}

static void read_letters(struct reader *reader, const char *word)
{
    const char *name = arena_strndup(reader->arena, word, strcspn(word, "="));
    if (option_find(name)) {
        fail(fault(reader), "unknown option -%s; did you mean --%s?", name, name);
        return;
    }
    for (const char *letter = word; *letter; letter++) {
        const struct option_entry *option = option_table;
        while (option->name && option->letter != *letter)
            option++;
        if (!option->name) {
            fail(fault(reader), "unknown option -%s; --help lists them", name);
            return;
        }
        bool attached = option->value && letter[1];
        take(reader, option, attached ? letter + 1 + (letter[1] == '=') : NULL);
        if (attached)
            return;
    }
}

static void read_words(struct reader *reader, struct invocation *invocation)
{
    bool options_ended = false;
    while (*reader->words) {
        const char *word = *reader->words++;
        bool is_operand = options_ended || word[0] != '-' || !word[1];
        if (is_operand && reader->audience & FOR_NAMED && !invocation->live.name) {
            invocation->live.name = word;
        } else if (is_operand) {
            *list_push(reader->arena, &invocation->command.words) =
                arena_strdup(reader->arena, word);
            options_ended |=
                !(reader->audience & (FOR_DRAFT | FOR_IMAGE | FOR_PRUNE | FOR_LOGS | FOR_STOP)) &&
                !reader->failed;
        } else if (same(word, "--")) {
            options_ended = true;
        } else if (reader->failed && invocation->command.words.count && !same(word, "--json")) {
            continue; /* it may be the command's own, and --result would overwrite a file */
        } else if (word[1] == '-') {
            read_long(reader, word + 2);
        } else {
            read_letters(reader, word + 1);
        }
    }
}

static void apply_flags(struct reader *reader, struct invocation *invocation, bool profiles)
{
    each (flag, &reader->flags) {
        const char *name = flag->option->name;
        if (same(name, "profile") != profiles || (profiles && reader->failed))
            continue;

        struct error error;
        const char *origin = arena_printf(reader->arena, "--%s", name);
        if (option_set(invocation, reader->arena, name, flag->value,
                       (struct origin){ORIGIN_FLAG, origin}, &error))
            continue;
        if (!profiles)
            fail_within(&error, "%s", origin);
        *fault(reader) = error;
    }
}

bool flags_parse(struct invocation *invocation, struct arena *arena, enum audience audience,
                 const char *base_profile, char *const *words, struct error *error)
{
    struct reader reader = {.arena = arena, .audience = audience, .words = words, .error = error};
    invocation->env = environ;
    read_words(&reader, invocation);
    const char *operand = invocation->live.name;

    struct error in_profile;
    if (!(audience & FOR_CLIENTS) &&
        (!profile_apply(invocation, arena, "default", &in_profile) ||
         !profile_apply_project(invocation, arena, &in_profile) ||
         (base_profile && !profile_apply_built_in(invocation, arena, base_profile, &in_profile))))
        *fault(&reader) = in_profile;
    apply_flags(&reader, invocation, true);
    apply_flags(&reader, invocation, false);
    /* A profile's `name` is for `hutch mcp` alone. */
    if (audience != FOR_MCP)
        invocation->live.name = operand;
    if (invocation->ask_fd)
        option_set(invocation, arena, "ask", "yes", (struct origin){ORIGIN_FLAG, "--ask-fd"},
                   error);
    return !reader.failed;
}
