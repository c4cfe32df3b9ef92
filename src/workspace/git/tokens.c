/* A clone's configuration often has a token, in a remote's URL or in a header that CI added. */
#include "workspace/git/steps.h"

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

/* Shows a copy without credentials in place of the repository's own file, which is read first. */
void hide_git_tokens(struct survey *survey, const struct repository *repository)
{
    const struct config_file *file = repository->settings.files.items;
    config_list kept = {0};
    bool has_token = false;
    for (size_t i = 0; file && i < file->entries.count; i++) {
        struct config_entry entry = file->entries.items[i];
        has_token |= scrub(survey->arena, &entry);
        if (entry.name)
            *list_push(survey->arena, &kept) = entry;
    }
    const char *dest = has_token ? seen_at(survey->planner, file->path) : NULL;
    if (!dest || is_open(survey, file->path) || table_get(&survey->named, file->path))
        return;

    struct buffer out = {.arena = survey->arena};
    each (entry, &kept)
        gitconfig_format(&out, entry);
    /* The copy is read-only itself, and takes the place of the guard. */
    guard_remove_freeze(survey->planner, dest);
    add_data(survey->planner, dest, buffer_text(&out),
             own_origin("git's configuration, without tokens"));
}
