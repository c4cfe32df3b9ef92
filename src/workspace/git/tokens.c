/* A clone's configuration often has a token: in a remote's URL, or in a header that CI put there.
 */
#include "base/path.h"
#include "workspace/git/survey.h"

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

void hide_git_tokens(struct planner *planner, const struct repository *repository)
{
    struct arena *arena = planner->arena;
    if (!has_token(arena, &repository->any_config))
        return;
    struct route file = route_find(planner, repository->common, "config");
    const char *dest = file.type == S_IFREG ? seen_at(planner, file.path) : NULL;
    struct stamp stamp;
    const char *bytes = dest ? read_stamped(arena, file.path, MAX_CONFIG_SIZE, &stamp) : NULL;
    if (dest && !bytes)
        check_failure(planner, file.path);
    if (!bytes || is_open(planner, file.path))
        return;
    each (rule, &planner->rules)
        if (rule->path && same(rule->path, file.path))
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
    size_t kept = 0;
    each (guard, &planner->guards)
        if (guard->kind != MOUNT_FREEZE || !same(guard->dest, dest))
            planner->guards.items[kept++] = *guard;
    planner->guards.count = kept;
    struct mount *copy =
        add_mount(planner, MOUNT_DATA, dest, own_origin("git's configuration, without tokens"));
    copy->data = buffer_text(&out);
    copy->data_size = out.size;
}
