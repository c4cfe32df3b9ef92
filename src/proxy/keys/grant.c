#include "proxy/keys/grant.h"

#include "proxy/encoding.h"
#include "proxy/http.h"

bool is_variable_name(struct span name)
{
    return name.size && span_only(name, LETTERS DIGITS "_") && !isdigit(name.bytes[0]);
}

bool looks_like_key(struct span name)
{
    enum { SHORTEST = 16 };
    bool has_small = false, has_other = false;
    for (size_t i = 0; i < name.size; i++) {
        unsigned char letter = (unsigned char)name.bytes[i];
        has_small |= islower(letter) != 0;
        has_other |= isupper(letter) || isdigit(letter);
    }
    return name.size >= SHORTEST && has_small && has_other;
}

static bool parse_methods(struct grant *grant, struct arena *arena, struct span rest,
                          struct error *error)
{
    while (span_skip(&rest, ",")) {
        struct span word = span_trim(span_take_until(&rest, ","));
        char *method = arena_strndup(arena, word.bytes, word.size);
        for (char *letter = method; *letter; letter++)
            *letter = (char)toupper((unsigned char)*letter);
        if (!http_method_is_plain(span_of(method)))
            return fail(error, "only methods such as GET and POST follow a comma; give another "
                               "host or path in a --credential of its own");
        *list_push(arena, &grant->methods) = method;
    }
    return true;
}

bool grant_parse(struct grant *grant, struct arena *arena, const char *text, struct error *error)
{
    struct span rest = span_of(text), name = span_take_until(&rest, "@");
    if (!is_variable_name(name) || !span_skip(&rest, "@"))
        return fail(error, "write NAME@HOST, where NAME is the name of a variable, not its value");
    *grant = (struct grant){arena_strndup(arena, name.bytes, name.size)};
    if (url_split(rest).scheme.size)
        return fail(error, "give the host without its scheme, as in %s@example.org",
                    looks_like_key(name) ? "NAME" : grant->name);

    struct span host = span_take_until(&rest, "/,"), path = span_take_until(&rest, ",");
    if (memchr(host.bytes, '*', host.size))
        return fail(error, "a key goes to hosts that are named in full; give each one");
    if (!endpoint_parse(&grant->endpoint, host, error))
        return false;
    while (path.size && path.bytes[path.size - 1] == '/')
        path.size--;
    grant->path = arena_strndup(arena, path.bytes, path.size);
    if (!span_visible(path) || strpbrk(grant->path, "?#*") || !path_is_direct(path))
        return fail(error, "the path is a plain prefix, with no space, query, '*' or '..'");
    return parse_methods(grant, arena, rest, error);
}

const char *grant_text(struct arena *arena, const struct grant *grant)
{
    return arena_printf(arena, "%s@%s%s%s%s", grant->name,
                        endpoint_text(arena, &grant->endpoint, HTTPS_PORT), grant->path,
                        grant->methods.count ? "," : "", text_join(arena, &grant->methods, ","));
}

/* One port inside leads to both, as with --reach. */
static bool is_forwarded(const char *host)
{
    return is_one_of(host, "localhost 127.0.0.1");
}

bool is_server_of(const struct endpoint *listed, const struct endpoint *target)
{
    return (listed->port ?: HTTPS_PORT) == (target->port ?: HTTPS_PORT) &&
           (same(listed->host, target->host) ||
            (is_forwarded(listed->host) && is_forwarded(target->host)));
}

/*
 * Servers decode a path once or twice, and some end a name at '\' or ';' too. An encoded slash must
 * pass, since npm has one in the name of each scoped package.
 */
bool path_is_direct(struct span path)
{
    scoped_arena arena = {0};
    struct span rest = decode_percent(path, arena_alloc(&arena, path.size + 1));
    for (size_t i = 0; i < rest.size; i++)
        if ((unsigned char)rest.bytes[i] < ' ' || rest.bytes[i] == '%')
            return false;
    for (; rest.size; span_take(&rest, rest.size != 0)) {
        struct span name = span_trim(span_take_until(&rest, "/\\;?#"));
        if (name.size > 1 && span_only(name, "."))
            return false;
    }
    return true;
}

bool grant_permits(const struct grant *grant, struct span method, struct span path)
{
    bool method_fits = !grant->methods.count;
    each (listed, &grant->methods)
        method_fits |=
            span_is(method, *listed) || (span_is(method, "HEAD") && same(*listed, "GET"));
    struct span below = path;
    return method_fits && span_skip(&below, grant->path) && (!below.size || *below.bytes == '/') &&
           (!*grant->path || path_is_direct(path));
}
