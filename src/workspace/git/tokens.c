/* Git's settings often have a token: in a remote's URL, a proxy, or a header that CI added. */
#include <ctype.h>

#include "base/path.h"
#include "workspace/git/steps.h"

/* Whether these bytes, which come before an "@", are a secret. */
static bool is_secret_login(const char *word, const char *login, size_t size)
{
    /* In a web address a user's name alone may be a token. For ssh it chooses the account. */
    bool is_web = login != word && !memmem(word, (size_t)(login - word), "ssh", 3);
    return is_web || memchr(login, ':', size);
}

/* Appends one word, without the login and the query if it is an address. */
static void add_word(struct buffer *out, const char *word, size_t size)
{
    const char *end = word + size, *scheme = memmem(word, size, "://", 3);
    const char *start = scheme ? scheme + 3 : word;
    const char *slash = memchr(start, '/', (size_t)(end - start)) ?: end;
    const char *at = memrchr(start, '@', (size_t)(slash - start));
    bool has_login = at && (isalnum((unsigned char)at[1]) || at[1] == '[') &&
                     is_secret_login(word, start, (size_t)(at - start));
    const char *host = has_login ? at + 1 : start;
    const char *query = scheme ? memchr(host, '?', (size_t)(end - host)) : NULL;
    buffer_add(out, word, (size_t)(start - word));
    buffer_add(out, host, (size_t)((query ?: end) - host));
}

/* Gives `text` itself if it has nothing to take out. */
static const char *without_logins(struct arena *arena, const char *text)
{
    if (!text || !strpbrk(text, "@?"))
        return text;
    /* A quote ends a word of shell text, but may be part of a password in a lone address. */
    const char *separators = strpbrk(text, " \t\n") ? " \t\n\"'" : "";
    struct buffer out = {.arena = arena};
    for (const char *at = text; *at;) {
        size_t size = strcspn(at, separators), gap = strspn(at + size, separators);
        add_word(&out, at, size);
        buffer_add(&out, at + size, gap);
        at += size + gap;
    }
    return out.size == strlen(text) ? text : buffer_text(&out);
}

static bool is_credential(const struct config_entry *entry)
{
    static const char *const endings[] = {"token",  "password", "passwd",  "pass",  "passphrase",
                                          "secret", "apikey",   "api-key", "header"};
    for (size_t i = 0; i < COUNT(endings); i++)
        if (ends_with(entry->name, endings[i]))
            return !same(entry->name, "askpass") && !is_one_of(entry->section, "color status");
    return same(entry->section, "credential") ||
           (entry->value && strcasestr(entry->value, "authorization:"));
}

bool remove_tokens(struct arena *arena, struct config_entry *entry)
{
    struct config_entry before = *entry;
    entry->subsection = without_logins(arena, entry->subsection);
    entry->value = without_logins(arena, entry->value);
    if (is_credential(entry))
        entry->name = NULL;
    return !entry->name || entry->subsection != before.subsection || entry->value != before.value;
}

/* The file's text without its tokens, or NULL if it has none. */
static const char *clean_copy(struct arena *arena, const struct config_file *file)
{
    bool has_token = false;
    each (entry, &file->entries)
        has_token = has_token || remove_tokens(arena, (struct config_entry[]){*entry});
    struct buffer out = {.arena = arena};
    for (size_t i = 0; has_token && i < file->entries.count; i++) {
        struct config_entry entry = file->entries.items[i];
        remove_tokens(arena, &entry);
        if (entry.name)
            gitconfig_format(&out, &entry);
    }
    return has_token ? buffer_text(&out) : NULL;
}

/* An included file may lie in the work tree, where git must not commit the copy in its place. */
static bool is_in_history(struct git *git, struct repository *repository, const char *path)
{
    const char *name = path_below(path, repository->top);
    if (!name || path_within(path, repository->common) || path_within(path, repository->dir))
        return false;
    const struct index_entry *entry =
        index_entry_at(repository_entries(git->arena, repository), name);
    if (entry && entry_matches(entry, repository->index.hash_size, path))
        return true;
    *list_push(git->arena, &repository->hidden) = name;
    repository->hides_tracked |= entry != NULL;
    return false;
}

static void cover_files(struct git *git, const struct settings *settings)
{
    struct survey *survey = git->survey;
    each (file, &settings->files) {
        const char *copy = file->path ? clean_copy(git->arena, file) : NULL;
        if (!copy || !table_add(git->arena, &git->files_covered, file->path) ||
            is_open(survey, file->path) || table_get(&survey->named, file->path))
            continue;
        struct repository *around = table_get_above(&git->by_top, file->path);
        if (around && is_in_history(git, around, file->path))
            continue;
        /* The copy is read-only itself, and takes the place of the guard. */
        view_list views = views_of(survey->planner, file->path);
        const char *hidden = table_get_above(&survey->hidden, file->path);
        each (view, &views) {
            /* A hidden file needs no copy, unless a --ro or --rw shows it again. */
            if (hidden && !(view->mount->rule && same(view->mount->source, hidden)))
                continue;
            guard_remove_freeze(survey->planner, view->dest);
            add_data(survey->planner, view->dest, copy,
                     own_origin("git's configuration, without tokens"));
        }
    }
}

void hide_git_tokens(struct git *git)
{
    cover_files(git, &git->user);
    cover_files(git, &git->unused);
    each (repository, &git->repositories)
        cover_files(git, &(*repository)->settings);
}
