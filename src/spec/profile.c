#include "spec/profile.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/data.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "base/walk.h"
#include "spec/links.h"
#include "spec/options.h"
#include "spec/places.h"

static bool starts_comment(const char *line, const char *at)
{
    return (*at == '#' || *at == ';') && (at == line || isspace((unsigned char)at[-1]));
}

/* Cuts off a trailing comment, in place. */
static char *without_comment(char *text)
{
    char *at = text;
    while (*at && !starts_comment(text, at))
        at++;
    *at = '\0';
    return text_trim(text);
}

/* Quotes may stand around the whole value, or around the second half of NAME="VALUE". */
static char *read_value(char *text, struct error *error)
{
    text = text_trim(text);
    char *quote = text + strcspn(text, "\"'= \t");
    if (*quote == '=')
        quote++;
    else
        quote = text;
    if (*quote != '"' && *quote != '\'')
        return without_comment(text);

    char *end = strchr(quote + 1, *quote);
    if (!end || *without_comment(end + 1)) {
        fail(error, end ? "there is text after the closing quote" : "a quote is not closed");
        return NULL;
    }
    *end = '\0';
    memmove(quote, quote + 1, (size_t)(end - quote));
    return text;
}

static const char *normal_key(char *key)
{
    for (char *letter = key; *letter; letter++)
        *letter = *letter == '_' ? '-' : (char)tolower((unsigned char)*letter);
    return key + strspn(key, "-");
}

static bool apply_line(struct invocation *invocation, struct arena *arena, char *line,
                       const char *origin, struct error *error)
{
    size_t size = strcspn(line, "=#;");
    char *rest = line[size] == '=' ? line + size + 1 : NULL;
    line[size] = '\0';
    const char *key = normal_key(text_trim(line));

    const struct option_entry *option = option_find(key);
    if (!option) {
        if (!*key || strpbrk(key, " \t:["))
            return fail(error, "'%s' is not of the form key = value", key);
        fail(error, "unknown key '%s'", key);
        return (option = option_nearest(key)) &&
               fail_hint(error, "did you mean '%s'?", option->name);
    }

    const char *value = rest ? read_value(rest, error) : option->value ? "" : "yes";
    if (value && !*value)
        return fail(error, "%s needs a value", key);
    if (!value ||
        !option_set(invocation, arena, key, value, (struct origin){ORIGIN_PROFILE, origin}, error))
        return same(key, "profile") ? false : fail_within(error, "%s", key);
    return true;
}

bool profile_apply_text(struct invocation *invocation, struct arena *arena, const char *label,
                        const char *text, size_t size, struct error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (memchr(text, '\0', size))
        return fail(error, "%s: this is not text; save it as UTF-8", label);

    char *rest = arena_strndup(arena, text, size);
    if (starts_with(rest, byte_order_mark))
        rest += strlen(byte_order_mark);
    for (unsigned number = 1; *rest; number++) {
        char *line = rest, *end = rest + strcspn(rest, "\r\n");
        rest = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        line = text_trim(line);
        if (!*line || starts_comment(line, line))
            continue;

        const char *origin = arena_printf(arena, "%s:%u", label, number);
        if (!apply_line(invocation, arena, line, origin, error))
            return invocation->spec.profiles.count > MAX_PROFILES
                       ? false
                       : fail_within(error, "%s", origin);
    }
    return true;
}

/* A pipe will do, as in `-p <(...)`. If `found` is given, the file may be absent. */
static bool apply_file(struct invocation *invocation, struct arena *arena, const char *path,
                       bool *found, struct error *error)
{
    scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    /* A home that is closed to us, as after `su`, holds no profile of ours. */
    if (fd < 0 && found &&
        (errno == ENOENT || errno == ENOTDIR ||
         (errno == EACCES && faccessat(AT_FDCWD, place_home(arena, invocation->env), X_OK, 0) < 0)))
        return true;

    size_t size;
    const char *text = fd < 0 ? NULL : read_all(arena, fd, MAX_PROFILE_SIZE, &size);
    if (!text && errno == EFBIG)
        return fail(error, "%s: a profile can have at most %d bytes", path, MAX_PROFILE_SIZE);
    if (!text)
        return fail_errno(error, "read the profile %s", path);

    fd_close(&fd);
    if (found)
        *found = true;
    *list_push(arena, &invocation->spec.profile_files) = path;
    return profile_apply_text(invocation, arena, path, text, size, error);
}

/*
 * A planted link could name any file of the user's, whose first line the error would then show. So
 * such a link may lead only to another profile in the same project.
 */
static bool apply_named_file(struct invocation *invocation, struct arena *arena, const char *path,
                             struct error *error)
{
    const char *cwd = cwd_as_named(invocation->env, real_path(arena, ".") ?: "/");
    const char *state = place_state(arena, invocation->env);
    struct walk walk = walk_path(arena, "/", path_join(arena, cwd, path));
    bool is_profile = ends_with(walk.path, ".conf") || same(path_name(walk.path), path_name(path));
    each (link, &walk.links) {
        const char *folder = written_folder_of(arena, state, *link);
        if (folder && (!is_profile || link_leaves(arena, *link, folder)))
            return fail_planted(arena, *link, error);
    }
    return apply_file(invocation, arena, path, NULL, error);
}

static bool fail_unknown(const struct invocation *invocation, struct arena *arena, const char *name,
                         struct error *error)
{
    string_list files = {0}, names = {0};
    for (const struct data_file *file = data_files; file->name; file++)
        *list_push(arena, &files) = file->name;
    list_directory(arena, AT_FDCWD, place_config(arena, invocation->env), &files);
    each (file, &files)
        if (ends_with(*file, ".conf"))
            *list_push(arena, &names) =
                arena_strndup(arena, *file, strlen(*file) - strlen(".conf"));

    const char *nearest = text_nearest(name, &names);
    fail(error, "there is no profile '%s'", name);
    return nearest ? fail_hint(error, "did you mean '%s'?", nearest)
                   : fail_hint(error, "there are %s, and a file needs a slash, as in ./%s",
                               text_join(arena, &names, ", "), name);
}

bool profile_apply(struct invocation *invocation, struct arena *arena, const char *name,
                   struct error *error)
{
    *list_push(arena, &invocation->spec.profiles) = name;
    if (invocation->spec.profiles.count > MAX_PROFILES)
        return fail(error, "more than %d profiles are applied; does %s include itself?",
                    MAX_PROFILES, name);
    if (strchr(name, '/') || ends_with(name, ".conf"))
        return apply_named_file(invocation, arena, expand_tilde(arena, invocation->env, name),
                                error);

    const char *file = arena_printf(arena, "%s.conf", name), *text = data_text(file);
    if (text && !profile_apply_text(invocation, arena, arena_printf(arena, "profile %s", name),
                                    text, strlen(text), error))
        return false;

    bool found = text != NULL;
    return apply_file(invocation, arena,
                      path_join(arena, place_config(arena, invocation->env), file), &found,
                      error) &&
           (found || fail_unknown(invocation, arena, name, error));
}
