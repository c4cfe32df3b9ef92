#include "workspace/git/tokens.h"

/* `text` without the "user:password@" of a web address in it. A user name alone may be a token. */
static const char *without_login(struct arena *arena, const char *text)
{
    const char *scheme = text ? strstr(text, "://") : NULL;
    if (!scheme || starts_with(text, "ssh://"))
        return text;
    const char *start = scheme + strlen("://"), *at = memrchr(start, '@', strcspn(start, "/"));
    return at ? arena_printf(arena, "%.*s%s", (int)(start - text), text, at + 1) : text;
}

/* True if the entry had something to take out. One that is left without a name is to be dropped. */
static bool scrub(struct arena *arena, struct config_entry *entry)
{
    struct config_entry before = *entry;
    entry->subsection = without_login(arena, entry->subsection);
    entry->value = without_login(arena, entry->value);
    if (same(entry->section, "credential") || same(entry->name, "extraheader") ||
        ends_with(entry->name, "token") || ends_with(entry->name, "password") ||
        same(entry->name, "smtppass"))
        entry->name = NULL;
    return !entry->name || entry->subsection != before.subsection || entry->value != before.value;
}

static bool has_token(struct arena *arena, const config_list *config)
{
    each (entry, config)
        if (scrub(arena, (struct config_entry[]){*entry}))
            return true;
    return false;
}

void hide_git_tokens(struct survey *survey, const struct repository *repository)
{
    struct arena *arena = survey->arena;
    if (!has_token(arena, &repository->settings.all))
        return;
    struct walk file = route_find(survey, repository->common, "config");
    const char *dest = file.type == S_IFREG ? seen_at(survey->planner, file.path) : NULL;
    struct stamp stamp;
    const char *bytes = dest ? read_stamped(arena, file.path, MAX_CONFIG_SIZE, &stamp) : NULL;
    if (dest && !bytes)
        survey_check_errno(survey, file.path);
    if (!bytes || is_open(survey, file.path) || table_get(&survey->named, file.path))
        return;

    config_list entries = {0};
    struct buffer out = {.arena = arena};
    gitconfig_parse(arena, bytes, stamp.size, &entries);
    each (entry, &entries) {
        scrub(arena, entry);
        if (entry->name)
            gitconfig_format(&out, entry);
    }
    /* The copy is read-only itself, and takes the place of the guard. */
    guard_remove_freeze(survey->planner, dest);
    add_data(survey->planner, dest, buffer_text(&out),
             own_origin("git's configuration, without tokens"));
}
