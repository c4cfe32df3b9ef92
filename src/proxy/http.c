#include "proxy/http.h"

#include "base/text.h"

#define TOKEN LETTERS DIGITS "!#$%&'*+-.^_`|~"
#define LAST_FIELD "Connection: close\r\n"

size_t http_head_size(struct span bytes)
{
    struct span rest = bytes;
    for (const char *end; (end = memchr(rest.bytes, '\n', rest.size));) {
        span_take(&rest, (size_t)(end + 1 - rest.bytes));
        if (span_skip(&rest, "\r\n") || span_skip(&rest, "\n"))
            return bytes.size - rest.size;
    }
    return 0;
}

struct span http_take_line(struct span *rest)
{
    struct span line = span_take_until(rest, "\n");
    span_skip(rest, "\n");
    line.size -= line.size && line.bytes[line.size - 1] == '\r';
    return line;
}

static void add_line(struct head *head, struct span line)
{
    memcpy(head->bytes + head->size, line.bytes, line.size);
    head->size += line.size;
    head->bytes[head->size++] = '\r';
    head->bytes[head->size++] = '\n';
}

/* The fields that are about one connection, and not about the message. */
struct hop_fields {
    struct span names[MAX_CONNECTION_OPTIONS];
    size_t count;
};

bool http_is_framing(struct span name)
{
    return span_is(name, "content-length") || span_is(name, "transfer-encoding");
}

/* Those that a Connection field names. False if there are too many. */
static bool find_hop_fields(struct span head, struct hop_fields *hop)
{
    hop->count = 0;
    for (struct span line; (line = http_take_line(&head)).size;) {
        if (!span_is(span_take_until(&line, ":"), "connection"))
            continue;
        while (span_skip(&line, ":") || span_skip(&line, ",")) {
            if (hop->count == COUNT(hop->names))
                return false;
            hop->names[hop->count++] = span_trim(span_take_until(&line, ","));
        }
    }
    return true;
}

/* The body is passed on as it is, so without its framing it would be read as another request. */
static bool is_hop_by_hop(const struct hop_fields *hop, struct span name)
{
    static const char *const always[] = {
        "connection",         "keep-alive",          "upgrade",
        "proxy-authenticate", "proxy-authorization", "proxy-connection",
    };
    for (size_t i = 0; i < COUNT(always); i++)
        if (span_is(name, always[i]))
            return true;
    for (size_t i = 0; i < hop->count; i++)
        if (span_same(name, hop->names[i]))
            return !http_is_framing(name);
    return false;
}

bool http_parse_field(struct span line, struct span *name, struct span *value)
{
    *name = span_take_until(&line, ":");
    if (!name->size || !span_only(*name, TOKEN) || !span_skip(&line, ":"))
        return false;
    for (size_t i = 0; i < line.size; i++)
        if ((unsigned char)line.bytes[i] < ' ' && line.bytes[i] != '\t')
            return false;
    *value = span_trim(line);
    return true;
}

bool http_parse_framing(struct span name, struct span value, struct body *body)
{
    if (span_is(name, "transfer-encoding")) {
        body->state = BODY_CHUNK_START;
        return span_is(value, "chunked");
    }
    char digits[20];
    if (!span_copy(value, digits, sizeof digits) || !text_to_number(digits, INT64_MAX, &body->left))
        return false;
    body->state = body->left ? BODY_COUNTED : BODY_ENDED;
    return true;
}

static bool parse_fields(struct span rest, struct body *body, struct head *fields,
                         struct error *error)
{
    struct hop_fields hop;
    if (!find_hop_fields(rest, &hop))
        return fail(error, "Connection names at most %d fields", MAX_CONNECTION_OPTIONS);
    bool framed = false;
    for (struct span line, name, value; (line = http_take_line(&rest)).size;) {
        if (!http_parse_field(line, &name, &value))
            return fail(error, "a header field is malformed");

        /* Two accounts of the length would let the server find a second request in the body. */
        if (http_is_framing(name)) {
            if (framed || !http_parse_framing(name, value, body))
                return fail(error, "a request has one Content-Length, or else is chunked");
            framed = true;
        }
        /* The dialer writes Host, so that it cannot name another site at the same address. */
        if (!is_hop_by_hop(&hop, name) && !span_is(name, "host"))
            add_line(fields, line);
    }
    add_line(fields, span_of(LAST_FIELD));
    return true;
}

bool http_method_is_plain(struct span method)
{
    /* The caller's proxy would answer TRACE with the request, and so with its own credentials. */
    return method.size && span_only(method, CAPITALS "-_") && !span_is(method, "CONNECT") &&
           !span_is(method, "TRACE") && !span_is(method, "TRACK");
}

/* An odd spelling is left as no host at all, for the broker to refuse and record. */
static void set_target(struct dial_request *request, struct span authority, uint16_t usual_port)
{
    struct error ignored;
    if (!endpoint_parse(&request->target, authority, &ignored))
        request->target = (struct endpoint){0};
    else if (!request->target.port)
        request->target.port = usual_port;
}

static bool parse_plain(struct span method, struct span target, struct dial_request *request,
                        struct error *error)
{
    if (!http_method_is_plain(method) ||
        !span_copy(method, request->method, sizeof request->method))
        return fail(error, "the proxy does not pass on this method");

    struct url url = url_split(target);
    if (!span_is(url.scheme, "http"))
        return fail(error, "this is a proxy, which takes CONNECT or a whole http:// URL");
    if (!url.credentials.bytes)
        set_target(request, url.authority, HTTP_PORT);

    struct span path = span_take_until(&url.path, "#");
    if (!span_visible(path))
        return fail(error, "a URL has only visible ASCII characters");
    span_skip(&path, "/");
    request->path[0] = '/';
    return span_copy(path, request->path + 1, sizeof request->path - 1) ||
           fail(error, "a URL's path has at most %d characters", MAX_TARGET);
}

bool http_take_request_line(struct span *head, struct span *method, struct span *target,
                            uint8_t *minor_version, struct error *error)
{
    struct span line = http_take_line(head);
    *method = span_take_until(&line, " ");
    span_skip(&line, " ");
    *target = span_take_until(&line, " ");
    if (!span_skip(&line, " HTTP/1.") || line.size != 1 || !span_only(line, "01"))
        return fail(error, "the first line must be METHOD TARGET HTTP/1.1");
    *minor_version = (uint8_t)(line.bytes[0] - '0');
    return true;
}

bool http_parse_request(struct span head, struct dial_request *request, struct body *body,
                        struct head *fields, struct error *error)
{
    *request = (struct dial_request){.id = request->id};
    *body = (struct body){0};
    fields->size = 0;

    struct span method, target;
    if (!http_take_request_line(&head, &method, &target, &request->minor_version, error) ||
        !parse_fields(head, body, fields, error))
        return false;
    if (span_is(method, "CONNECT")) {
        request->purpose = PURPOSE_TUNNEL;
        set_target(request, target, HTTPS_PORT);
        fields->size = 0;
        return true;
    }
    if (body->state == BODY_CHUNK_START && request->minor_version == 0)
        return fail(error, "HTTP/1.0 has no chunks");
    request->purpose = PURPOSE_PLAIN;
    return parse_plain(method, target, request, error);
}

int http_status(struct span head)
{
    if (!span_skip(&head, "HTTP/1.0 ") && !span_skip(&head, "HTTP/1.1 "))
        return 0;
    struct span code = span_take_until(&head, " \r\n");
    if (code.size != 3 || !span_only(code, DIGITS) || code.bytes[0] == '0')
        return 0;
    return (code.bytes[0] - '0') * 100 + (code.bytes[1] - '0') * 10 + (code.bytes[2] - '0');
}

bool http_rewrite_response(struct span head, struct head *rewritten)
{
    struct hop_fields hop;
    if (!find_hop_fields(head, &hop))
        return false;
    rewritten->size = 0;
    bool is_dropped = false;
    for (struct span line; (line = http_take_line(&head)).size;) {
        struct span rest = line;
        /* An indented line continues the field above it. */
        if (!isblank((unsigned char)line.bytes[0]))
            is_dropped = is_hop_by_hop(&hop, span_take_until(&rest, ":"));
        if (!is_dropped)
            add_line(rewritten, line);
    }
    add_line(rewritten, span_of(LAST_FIELD));
    return true;
}
