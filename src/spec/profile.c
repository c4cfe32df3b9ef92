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
#include "spec/typed.h"

/* Cuts off a comment, in place. One starts the text, or follows a space. */
static char *without_comment(char *text)
{
    for (char *at = text; *at; at++) {
        const char *next = skip_spaces(at);
        if ((at == text || next > at) && (*next == '#' || *next == ';')) {
            *at = '\0';
            break;
        }
        at += next > at ? next - at - 1 : 0;
    }
    return trim_spaces(text);
}

/* Quotes may stand around the whole value, or around the second half of NAME="VALUE". */
static char *read_value(char *text, struct error *error)
{
    text = trim_spaces(text);
    char *quote = text + strcspn(text, "\"'= \t");
    if (*quote == '=')
        quote++;
    else
        quote = text;
    if (is_one_of(quote, "\u201c* \u201d* \u201e* \u2018* \u2019*")) {
        fail(error, "%.3s is a typographic quote; use \" or '", quote);
        return NULL;
    }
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

static bool names_file(const char *profile)
{
    return strchr(profile, '/') || ends_with(profile, ".conf");
}

static bool suits_project(const struct option_entry *option, const char *value, struct error *error)
{
    if (!(option->audience & FOR_MCP) || is_one_of(option->name, "workspace help"))
        return fail(error, "a .hutch.conf cannot set %s; pass it as a flag", option->name);
    if (same(option->name, "profile") && names_file(value))
        return fail(error, "trust covers this file alone, so it cannot include %s; copy the lines",
                    value);
    return true;
}

/*
 * What a profile hides or guards need not exist, so a name that was misread would go unnoticed, and
 * leave its files open.
 */
static bool check_name_to_protect(const char *value, struct error *error)
{
    if (strchr(value, '/') && (value[0] == '$' || (value[0] == '~' && isalpha(value[1] & 0xff))))
        return fail(error,
                    "only ~/ is expanded, so write out %s; if that is its name, start "
                    "with ./",
                    value);
    return true;
}

static bool apply_line(struct invocation *invocation, struct arena *arena, char *line,
                       struct origin origin, struct error *error)
{
    size_t size = strcspn(line, "=#;");
    char *rest = line[size] == '=' ? line + size + 1 : NULL;
    line[size] = '\0';
    const char *key = normal_key(trim_spaces(line));

    const struct option_entry *option = option_find(key);
    if (!option) {
        if (!*key || strpbrk(key, " \t:["))
            return fail(error, "'%s' is not of the form key = value", key);
        fail(error, "unknown key '%s'", key);
        return (option = option_nearest(key)) &&
               fail_hint(error, "did you mean '%s'?", option->name);
    }

    bool is_quoted = rest && is_one_of(skip_spaces(rest), "\"* '*");
    const char *value = rest ? read_value(rest, error) : option->value ? "" : "yes";
    if (value && !*value)
        return fail(error, "%s needs a value", key);
    if (value && origin.kind == ORIGIN_PROJECT && !suits_project(option, value, error))
        return false;
    origin.may_be_list =
        value && !is_quoted && (strpbrk(value, ", \t") || is_one_of(value, "[\"* ['*"));
    if (!value || (is_one_of(key, "hide guard") && !check_name_to_protect(value, error)) ||
        !option_set(invocation, arena, key, value, origin, error))
        return same(key, "profile") ? false : fail_within(error, "%s", key);
    return true;
}

static bool apply_lines(struct invocation *invocation, struct arena *arena, struct origin file,
                        char *text, struct error *error)
{
    unsigned number = 1;
    for (char *line; (line = strsep(&text, "\n")); number++) {
        line = trim_spaces(line);
        if (!*line || *line == '#' || *line == ';')
            continue;
        struct origin origin = {file.kind, arena_printf(arena, "%s:%u", file.label, number)};
        if (!apply_line(invocation, arena, line, origin, error))
            return invocation->spec.profiles.count <= MAX_PROFILES &&
                   fail_within(error, "%s", origin.label);
    }
    return true;
}

bool profile_apply_text(struct invocation *invocation, struct arena *arena, const char *label,
                        const char *text, size_t size, struct error *error)
{
    char *lines = typed_text(arena, label, text, size, error);
    return lines &&
           apply_lines(invocation, arena, (struct origin){ORIGIN_PROFILE, label}, lines, error);
}

bool profile_apply_project(struct invocation *invocation, struct arena *arena, struct error *error)
{
    if (!invocation->project_text)
        return true;
    struct origin file = {ORIGIN_PROJECT, ".hutch.conf"};
    *list_push(arena, &invocation->spec.profiles) = file.label;
    return apply_lines(invocation, arena, file, arena_strdup(arena, invocation->project_text),
                       error);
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

    if (fd < 0)
        return fail_errno(error, "read the profile %s", path);

    char *text = typed_file(invocation, arena, fd, path, error);
    fd_close(&fd);
    if (found)
        *found = true;
    *list_push(arena, &invocation->spec.profile_files) = path;
    return text &&
           apply_lines(invocation, arena, (struct origin){ORIGIN_PROFILE, path}, text, error);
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

static bool apply_data(struct invocation *invocation, struct arena *arena, const char *name,
                       const char *text, struct error *error)
{
    return profile_apply_text(invocation, arena, arena_printf(arena, "profile %s", name), text,
                              strlen(text), error);
}

bool profile_apply_built_in(struct invocation *invocation, struct arena *arena, const char *name,
                            struct error *error)
{
    *list_push(arena, &invocation->spec.profiles) = name;
    return apply_data(invocation, arena, name, data_text(arena_printf(arena, "%s.conf", name)),
                      error);
}

bool profile_apply(struct invocation *invocation, struct arena *arena, const char *name,
                   struct error *error)
{
    *list_push(arena, &invocation->spec.profiles) = name;
    if (invocation->spec.profiles.count > MAX_PROFILES)
        return fail(error, "more than %d profiles are applied; does %s include itself?",
                    MAX_PROFILES, name);
    if (names_file(name))
        return apply_named_file(invocation, arena, expand_tilde(arena, invocation->env, name),
                                error);

    const char *file = arena_printf(arena, "%s.conf", name), *text = data_text(file);
    if (text && !apply_data(invocation, arena, name, text, error))
        return false;

    bool found = text != NULL;
    return apply_file(invocation, arena,
                      path_join(arena, place_config(arena, invocation->env), file), &found,
                      error) &&
           (found || fail_unknown(invocation, arena, name, error));
}
