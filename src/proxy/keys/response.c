/* From the server's response to the one that the command gets. */

#include "base/minmax.h"
#include "proxy/keys/swap.h"
#include "proxy/keys/value.h"

/* A password such as "test" is not looked for in "latest". */
static bool stands_alone(struct span line, const char *at, size_t size)
{
    return (at == line.bytes || !isalnum((unsigned char)at[-1])) &&
           (at + size == line.bytes + line.size || !isalnum((unsigned char)at[size]));
}

static struct span take_out(struct arena *arena, struct span line, const struct secret *secret)
{
    struct span rest = line, key = secret->outside;
    struct buffer out = {.arena = arena};
    for (const char *at; (at = memmem(rest.bytes, rest.size, key.bytes, key.size));) {
        bool is_key = key.size >= MIN_DISTINCT_SIZE || stands_alone(line, at, key.size);
        struct span put = is_key ? secret->inside : key;
        buffer_add(&out, rest.bytes, (size_t)(at - rest.bytes));
        buffer_add(&out, put.bytes, put.size);
        span_take(&rest, (size_t)(at - rest.bytes) + key.size);
    }
    if (!out.size)
        return line;
    buffer_add(&out, rest.bytes, rest.size);
    return (struct span){out.bytes, out.size};
}

static void add_line(const struct turn *turn, struct buffer *out, struct span line)
{
    scoped_arena scratch = {0};
    struct span name, value;
    /* A password such as "1234" can be a body's length too. */
    bool is_framing = http_parse_field(line, &name, &value) && http_is_framing(name) &&
                      http_parse_framing(name, value, &(struct body){0});
    each (secret, &turn->secrets)
        if (!is_framing)
            line = take_out(&scratch, line, secret);
    buffer_add(out, line.bytes, line.size);
    buffer_add_text(out, "\r\n");
}

/* False if the fields contradict each other. Chunks overrule a length, as they do in clients. */
static bool find_framing(struct span fields, struct body *body, bool *is_framed)
{
    for (struct span line, name, value; (line = http_take_line(&fields)).size;) {
        if (!http_parse_field(line, &name, &value) || !http_is_framing(name))
            continue;
        struct body said = {0};
        if (!http_parse_framing(name, value, &said))
            return false;
        if (!*is_framed || said.state == BODY_CHUNK_START)
            *body = said;
        else if (body->state != BODY_CHUNK_START && body->left != said.left)
            return false;
        *is_framed = true;
    }
    return true;
}

/*
 * A server that has not read a body takes it for the start of the next request, whose key would so
 * be lent to a method and path of the command's choice.
 */
static bool may_have_ignored_body(const struct turn *turn, int status)
{
    return turn->has_body && (status >= 300 || !is_one_of(turn->method, "POST PUT PATCH"));
}

struct refusal swap_response(struct turn *turn, struct span head, struct buffer *out,
                             struct body *body)
{
    int status = http_status(head);
    struct span first = http_take_line(&head);
    bool is_final = status >= 200, is_framed = false;
    bool has_body = is_final && status != 204 && status != 304 && !same(turn->method, "HEAD");
    *body = (struct body){0};
    if (!status || (status == 101 && !turn->wants_socket) ||
        (has_body && !find_framing(head, body, &is_framed)))
        return (struct refusal){"502 Bad Gateway", "the server's answer is not well-formed HTTP/1"};

    turn->lasts_to_end = has_body && !is_framed;
    turn->adds_chunks = turn->lasts_to_end && !turn->is_old;
    turn->is_last = is_final && (turn->lasts_to_end || may_have_ignored_body(turn, status));

    struct span version = span_take(&first, strlen("HTTP/1.1"));
    buffer_add(out, turn->adds_chunks ? "HTTP/1.1" : version.bytes, version.size);
    add_line(turn, out, first);
    for (struct span line; (line = http_take_line(&head)).size;) {
        struct span name = span_take_until(&(struct span){line.bytes, line.size}, ":");
        if (!turn->is_last || !span_is(name, "connection"))
            add_line(turn, out, line);
    }
    buffer_add_text(out, turn->adds_chunks ? "Transfer-Encoding: chunked\r\n" : "");
    buffer_add_text(out, turn->is_last ? "Connection: close\r\n\r\n" : "\r\n");
    return (struct refusal){0};
}

void swap_in_place(const struct turn *turn, char *bytes, size_t size)
{
    each (secret, &turn->secrets) {
        struct span key = secret->outside;
        if (key.size != secret->inside.size)
            continue;
        for (char *at = bytes; (at = memmem(at, size - (size_t)(at - bytes), key.bytes, key.size));)
            at = mempcpy(at, secret->inside.bytes, key.size);
    }
}

/* If only true starts were held back, the delay would tell the command the key, byte by byte. */
size_t swap_undecided(const struct turn *turn, struct span piece)
{
    size_t longest = 0, size = 0;
    each (secret, &turn->secrets)
        longest = MAX(longest, MIN(secret->inside.size, 2 * MAX_KEY_SIZE));
    while (size + 1 < longest && size < piece.size &&
           !iscntrl((unsigned char)piece.bytes[piece.size - size - 1]))
        size++;
    return size;
}
