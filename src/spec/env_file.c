#include "spec/env_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/text.h"
#include "base/walk.h"
#include "spec/places.h"
#include "spec/typed.h"

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

enum { MAX_VARIABLE = 128 * 1024 - 1 /* the kernel's limit, for NAME=VALUE */ };

struct parser {
    struct arena *arena;
    const char *at;
    struct table values; /* of the lines so far */
    size_t expanded;     /* the bytes that references have stood for */
    struct error *error;
};

/*
 * At a dollar sign. A reference is only ever to an earlier line: a run may have written this file,
 * and would otherwise be handed any variable of the caller's. A bare $word that names none is text,
 * as it often is in a password.
 */
static bool expand(struct parser *parser, struct buffer *out)
{
    bool has_braces = parser->at[1] == '{';
    const char *start = parser->at + 1 + has_braces, *end = start + strspn(start, NAME_LETTERS);
    const char *name = arena_strndup(parser->arena, start, (size_t)(end - start));
    const char *value = table_get(&parser->values, name);
    if (has_braces && *name && starts_with(end, ":-")) {
        size_t size = strcspn(end += 2, "${}\n");
        value = value && *value ? value : arena_strndup(parser->arena, end, size);
        end += size;
    }
    if (has_braces && (!*name || *end++ != '}'))
        return fail(parser->error, "write ${NAME} or ${NAME:-DEFAULT}, or put the value in single "
                                   "quotes");
    if (has_braces && !value)
        return fail(parser->error,
                    "no earlier line sets %s, and none of your own variables is used; set it "
                    "there, or write ${%s:-DEFAULT}",
                    name, name);
    parser->at = value ? end : parser->at + 1;
    buffer_add_text(out, value ?: "$");
    return (parser->expanded += strlen(value ?: "")) <= MAX_TYPED_SIZE ||
           fail(parser->error, "the references stand for more than %d bytes", MAX_TYPED_SIZE);
}

static bool ends_line(const char *at)
{
    at = skip_spaces(at);
    return !*at || *at == '\n' || *at == '#';
}

static bool read_quoted(struct parser *parser, struct buffer *out)
{
    static const char escapes[] = "nrt\"\\$", meanings[] = "\n\r\t\"\\$";
    char quote = *parser->at++;
    while (*parser->at != quote) {
        const char *at = parser->at, *escape = *at == '\\' && at[1] ? strchr(escapes, at[1]) : NULL;
        if (!*at)
            return fail(parser->error, "a quote is not closed");
        if (quote == '"' && *at == '$') {
            if (!expand(parser, out))
                return false;
        } else if (quote == '"' && escape) {
            buffer_add(out, &meanings[escape - escapes], 1);
            parser->at += 2;
        } else {
            buffer_add(out, parser->at++, 1);
        }
    }
    return ends_line(++parser->at) || fail(parser->error, "there is text after the closing quote");
}

/* A comment needs a space before it, so that COLOR=#fff and a URL's fragment are values. */
static bool read_value(struct parser *parser, struct buffer *out)
{
    const char *start = skip_spaces(parser->at);
    if (start > parser->at && ends_line(start))
        return true;
    if (*(parser->at = start) == '"' || *start == '\'')
        return read_quoted(parser, out);
    while (*parser->at && *parser->at != '\n') {
        size_t spaces = (size_t)(skip_spaces(parser->at) - parser->at), size = spaces ?: 1;
        if (spaces && ends_line(parser->at))
            break;
        if (*parser->at != '$') {
            buffer_add(out, parser->at, size);
            parser->at += size;
        } else if (!expand(parser, out)) {
            return false;
        }
    }
    return true;
}

/* Gives NAME=VALUE. */
static const char *read_assignment(struct parser *parser)
{
    const char *start = skip_spaces(parser->at);
    if (starts_with(start, "export") && space_length(start + strlen("export")))
        start = skip_spaces(start + strlen("export"));
    size_t size = strspn(start, NAME_LETTERS ".-");
    parser->at = skip_spaces(start + size);
    if (!size || *parser->at != '=') {
        fail(parser->error, "this is not of the form NAME=VALUE");
        return NULL;
    }
    parser->at++;

    struct buffer out = {.arena = parser->arena};
    const char *name = arena_strndup(parser->arena, start, size);
    buffer_printf(&out, "%s=", name);
    if (!read_value(parser, &out))
        return NULL;
    if (out.size > MAX_VARIABLE) {
        fail(parser->error, "a variable can have at most %d bytes", MAX_VARIABLE);
        return NULL;
    }
    table_put(parser->arena, &parser->values, name, out.bytes + size + 1);
    return out.bytes;
}

bool env_file_parse(struct arena *arena, const char *label, const char *text, rule_list *variables,
                    struct error *error)
{
    struct parser parser = {arena, text, .error = error};
    for (unsigned number = 1; *parser.at;) {
        const char *line = parser.at;
        if (!ends_line(line)) {
            const char *origin = arena_printf(arena, "%s:%u", label, number);
            const char *variable = read_assignment(&parser);
            if (!variable)
                return fail_within(error, "%s", origin);
            *list_push(arena, variables) = (struct rule){variable, {.label = origin}};
        }
        parser.at = strchrnul(parser.at, '\n');
        for (parser.at += *parser.at != '\0'; line < parser.at; line++)
            number += *line == '\n';
    }
    return true;
}

bool env_file_read(struct invocation *invocation, struct arena *arena, struct path_rule rule,
                   struct error *error)
{
    /* The planner judges the links on the way, so the file must be the one that they led to. */
    struct env_file file = {rule};
    bool is_descriptor = named_descriptor(rule.path) >= 0;
    if (!is_descriptor)
        file.source = walk_path(arena, real_path(arena, ".") ?: "/", rule.path).path;
    scoped_fd fd = is_descriptor
                       ? open(rule.path, O_RDONLY | O_CLOEXEC | O_NOCTTY)
                       : open_direct(AT_FDCWD, file.source, O_RDONLY | O_NOCTTY | O_NONBLOCK, 0);
    struct stat status = {0};
    if (fd >= 0 && fstat(fd, &status) < 0)
        return fail_errno(error, "look at %s", rule.path);
    /* Some call their virtualenv .env. */
    if (rule.is_optional &&
        (fd < 0 ? errno == ENOENT || errno == ENOTDIR : S_ISDIR(status.st_mode)))
        return true;
    if (fd >= 0 && !is_descriptor && !S_ISREG(status.st_mode) && !same(file.source, "/dev/null"))
        return fail(error, "%s is not a plain file; for a pipe, write <(cat %s)", rule.path,
                    text_quote(arena, rule.path));
    const char *text = typed_file(invocation, arena, fd, rule.path, error);
    if (!text || !env_file_parse(arena, rule.path, text, &file.variables, error))
        return false;
    *list_push(arena, &invocation->spec.env_files) = file;
    return true;
}
