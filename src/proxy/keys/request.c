/* From the command's request to the one that the server gets. */
#include <stdio.h>

#include "base/minmax.h"
#include "proxy/encoding.h"
#include "proxy/keys/grant.h"
#include "proxy/keys/swap.h"

struct field {
    struct span name, value;
};

struct request {
    struct turn *turn;
    struct arena *arena;
    struct span method, target, path;
    LIST(struct field) fields;
    const char *host; /* the value of Host */

    LIST(const struct key *) carried;
    bool has_stray_key; /* in a field that is not meant for one */
    bool redirects;     /* a field asks the server to take it for another method or path */
};

static const struct refusal none;

void site_report(const struct site *site, enum key_event event, const char *text,
                 const char *allow_with)
{
    struct key_report report = {event};
    snprintf(report.text, sizeof report.text, "%s", text);
    span_copy(span_of(allow_with ?: ""), report.allow_with, sizeof report.allow_with);
    site->report(&report);
}

static struct refusal malformed(const char *why)
{
    return (struct refusal){"400 Bad Request", why};
}

static struct refusal forbid(const struct request *request, const char *why, const char *flag)
{
    site_report(request->turn->site, KEY_REFUSED, why, flag);
    return (struct refusal){"403 Forbidden",
                            flag ? arena_printf(request->arena, "%s; allow it with %s", why, flag)
                                 : why};
}

static const char *site_name(const struct request *request)
{
    return endpoint_text(request->arena, &request->turn->site->endpoint, HTTPS_PORT);
}

/* Servers read '_' as '-'. */
static const char *normal_name(const struct request *request, struct span name)
{
    char *normal = arena_strndup(request->arena, name.bytes, name.size);
    for (char *letter = normal; *letter; letter++)
        *letter = *letter == '_' ? '-' : (char)tolower(*letter);
    return normal;
}

/* Another site at the same address, as on a CDN, would be given the key. */
static struct refusal take_host(struct request *request, struct span value)
{
    const struct endpoint *site = &request->turn->site->endpoint;
    struct endpoint named;
    struct error ignored;
    bool is_parsed = endpoint_parse(&named, value, &ignored), has_port = named.port;
    named.port = named.port ?: site->port;
    if (!is_parsed || !is_server_of(site, &named))
        return forbid(request,
                      arena_printf(request->arena,
                                   "a request to %s, which has a key, named another Host",
                                   site_name(request)),
                      NULL);
    request->host = endpoint_text(request->arena, site, has_port ? 0 : site->port);
    return none;
}

static struct refusal parse(struct request *request, struct span head, struct body *body)
{
    struct turn *turn = request->turn;
    struct error error;
    uint8_t minor_version;
    if (!http_take_request_line(&head, &request->method, &request->target, &minor_version, &error))
        return malformed(arena_strdup(request->arena, error.text));
    /* TRACE is answered with the request, and a whole URL would overrule Host. */
    if (!http_method_is_plain(request->method) || request->method.size > MAX_METHOD)
        return malformed("the proxy does not pass on this method");
    if (!request->target.size || *request->target.bytes != '/' || !span_visible(request->target))
        return malformed("the target must be a path, in visible ASCII characters");
    request->path =
        span_take_until(&(struct span){request->target.bytes, request->target.size}, "?");
    turn->method = arena_strndup(request->arena, request->method.bytes, request->method.size);
    turn->is_old = minor_version == 0;

    bool is_framed = false;
    for (struct span line, name, value; (line = http_take_line(&head)).size;) {
        if (!http_parse_field(line, &name, &value))
            return malformed("a header field is malformed");
        if (http_is_framing(name) && (is_framed || !http_parse_framing(name, value, body) ||
                                      (turn->is_old && body->state == BODY_CHUNK_START)))
            return malformed("a request has one Content-Length, or else is chunked");
        is_framed |= http_is_framing(name);

        /* After any other upgrade there would be requests that are not seen here. */
        bool is_upgrade = span_is(name, "upgrade");
        turn->wants_socket |= is_upgrade && span_is(value, "websocket");
        struct refusal refusal = span_is(name, "host") ? take_host(request, value) : none;
        if (refusal.status)
            return refusal;
        if (!span_is(name, "host") && (!is_upgrade || span_is(value, "websocket")))
            *list_push(request->arena, &request->fields) = (struct field){name, value};
    }
    turn->has_body = body->state != BODY_ENDED;
    return none;
}

/* Whether there was a stand-in. */
static bool put_keys(struct request *request, struct span *text)
{
    bool found = false;
    each (key, &request->turn->site->keys) {
        struct span rest = *text, stand_in = key->secret.inside;
        struct buffer out = {.arena = request->arena};
        for (const char *at; (at = memmem(rest.bytes, rest.size, stand_in.bytes, stand_in.size));) {
            buffer_add(&out, rest.bytes, (size_t)(at - rest.bytes));
            buffer_add(&out, key->secret.outside.bytes, key->secret.outside.size);
            span_take(&rest, (size_t)(at - rest.bytes) + stand_in.size);
        }
        if (!out.size)
            continue;
        buffer_add(&out, rest.bytes, rest.size);
        *text = (struct span){out.bytes, out.size};
        found = true;

        bool is_known = false;
        each (carried, &request->carried)
            is_known |= *carried == key;
        if (!is_known)
            *list_push(request->arena, &request->carried) = key;
    }
    return found;
}

static bool put_keys_in_basic(struct request *request, struct span *value)
{
    struct span rest = *value, scheme = span_take_until(&rest, " "), code = span_trim(rest);
    if (!span_is(scheme, "basic"))
        return false;
    struct span plain = decode_base64(code, arena_alloc(request->arena, code.size + 1));
    /* In a body one text can replace another only if it is as long, so both are padded alike. */
    const char *inside = encode_base64(request->arena, plain);
    if (!plain.bytes || !put_keys(request, &plain))
        return false;
    const char *real = encode_base64(request->arena, plain);
    *list_push(request->arena, &request->turn->secrets) =
        (struct secret){span_of(real), span_of(inside)};
    *value = span_of(arena_printf(request->arena, "%.*s %s", SPAN_ARGUMENTS(scheme), real));
    return true;
}

static void swap_fields(struct request *request)
{
    each (field, &request->fields) {
        const char *name = normal_name(request, field->name);
        request->redirects |= is_one_of(name, "x-http-method* x-method-override x-original-* "
                                              "x-rewrite-url x-forwarded-* forwarded");
        bool is_basic = same(name, "authorization") && put_keys_in_basic(request, &field->value);
        if (!is_basic && !http_is_framing(field->name) && put_keys(request, &field->value))
            request->has_stray_key |= !same(name, "authorization") && !ends_with(name, "key") &&
                                      !ends_with(name, "token");
    }
}

static const char *shown_path(const struct request *request)
{
    struct span path = request->path;
    return arena_printf(request->arena, "%.*s%s", (int)MIN(path.size, MAX_REPORTED_PATH),
                        path.bytes, path.size > MAX_REPORTED_PATH ? "..." : "");
}

static struct refusal check_grants(const struct request *request, const struct key *key)
{
    struct arena *arena = request->arena;
    each (grant, &key->grants)
        if (grant_permits(grant, request->method, request->path) &&
            (!request->redirects || (!*grant->path && !grant->methods.count)))
            return none;

    const char *name = key->grants.items[0].name, *method = request->turn->method;
    const char *why = arena_printf(arena, "the key %s is not for %s %s%s%s", name, method,
                                   site_name(request), shown_path(request),
                                   request->redirects ? ", with a field that overrides those" : "");
    const char *wider =
        arena_printf(arena, "%s@%s%s,%s", name, site_name(request), shown_path(request), method);
    struct grant trial;
    struct error ignored;
    bool would_do = !request->redirects && grant_parse(&trial, arena, wider, &ignored) &&
                    grant_permits(&trial, request->method, request->path);
    return forbid(request, why,
                  would_do ? arena_printf(arena, "--credential %s", text_quote(arena, wider))
                           : NULL);
}

static void report_uses(const struct request *request)
{
    const struct site *site = request->turn->site;
    each (key, &request->carried)
        site_report(site, KEY_USED,
                    arena_printf(request->arena, "%s %s %s %s", (*key)->grants.items[0].name,
                                 request->turn->method,
                                 endpoint_text(request->arena, &site->endpoint, 0),
                                 shown_path(request)),
                    NULL);
    each (key, &site->keys)
        if (memmem(request->target.bytes, request->target.size, key->secret.inside.bytes,
                   key->secret.inside.size))
            site_report(site, KEY_FAILED,
                        arena_printf(request->arena,
                                     "the stand-in for %s was in a URL, and is swapped only in "
                                     "header fields",
                                     key->grants.items[0].name),
                        NULL);
}

static void write_head(const struct request *request, struct buffer *out)
{
    struct arena *arena = request->arena;
    buffer_add_text(out, arena_printf(arena, "%s %.*s HTTP/1.%d\r\nHost: %s\r\n",
                                      request->turn->method, SPAN_ARGUMENTS(request->target),
                                      !request->turn->is_old, request->host ?: site_name(request)));
    each (field, &request->fields) {
        /* A server may quote such a field in its answer, where the key must then be seen whole. */
        if (request->has_stray_key &&
            (span_is(field->name, "accept-encoding") || span_is(field->name, "range")))
            continue;
        buffer_add(out, field->name.bytes, field->name.size);
        buffer_add_text(out, ": ");
        buffer_add(out, field->value.bytes, field->value.size);
        buffer_add_text(out, "\r\n");
    }
    buffer_add_text(out, "\r\n");
}

struct refusal swap_request(struct turn *turn, struct span head, struct buffer *out,
                            struct body *body)
{
    struct request request = {turn, &turn->arena};
    *body = (struct body){0};
    struct refusal refusal = parse(&request, head, body);
    if (refusal.status)
        return refusal;
    swap_fields(&request);
    each (key, &request.carried)
        if ((refusal = check_grants(&request, *key)).status)
            return refusal;

    each (key, &turn->site->keys)
        *list_push(&turn->arena, &turn->secrets) = key->secret;
    report_uses(&request);
    write_head(&request, out);
    return none;
}
