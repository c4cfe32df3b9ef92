/*
 * Whatever the command and the server say, the key goes only into requests that its grant permits,
 * and comes back in no head. The input is the command's bytes, \1, and the server's.
 */
#include <assert.h>

#include "base/minmax.h"
#include "proxy/encoding.h"
#include "proxy/keys/exchange.h"
#include "proxy/keys/grant.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define KEY "outside-outside-outside"
#define STAND_IN "inside--inside--inside-"

static bool has(struct span bytes, const char *text)
{
    return bytes.size && memmem(bytes.bytes, bytes.size, text, strlen(text));
}

static void check_report(const struct key_report *report)
{
    assert(memchr(report->text, '\0', sizeof report->text));
    assert(!has(span_of(report->text), KEY) && !has(span_of(report->allow_with), KEY));
}

static bool carries_key(struct span head)
{
    char plain[2 * MAX_HEAD];
    bool found = has(head, KEY);
    for (struct span line, name, value; (line = http_take_line(&head)).size;) {
        if (http_parse_field(line, &name, &value) && span_is(name, "authorization")) {
            span_take_until(&value, " ");
            found |= has(decode_base64(span_trim(value), plain), KEY);
        }
    }
    return found;
}

/* Reads the requests again, as a server would. */
static void check_requests(struct span rest)
{
    for (struct span head; (head = span_take(&rest, http_head_size(rest))).size;) {
        struct span fields = head, method, target, line, name, value;
        struct body body = {0};
        struct error error;
        size_t hosts = 0;
        assert(http_take_request_line(&fields, &method, &target, &(uint8_t){0}, &error));
        bool may_switch = false;
        while ((line = http_take_line(&fields)).size) {
            assert(http_parse_field(line, &name, &value));
            assert(!http_is_framing(name) || http_parse_framing(name, value, &body));
            assert(!span_is(name, "host") || span_skip(&value, "a.test"));
            hosts += span_is(name, "host");
            may_switch |= span_is(name, "upgrade");
        }
        assert(hosts == 1);
        if (carries_key(head)) {
            struct span path = span_take_until(&target, "?");
            assert(span_is(method, "GET") || span_is(method, "HEAD") || span_is(method, "POST"));
            assert(span_skip(&path, "/ok") && (!path.size || *path.bytes == '/'));
            assert(!has(path, "/../"));
        }
        ssize_t size = may_switch ? (ssize_t)rest.size : body_take(&body, rest.bytes, rest.size);
        assert(size >= 0 && !has(span_take(&rest, (size_t)size), KEY));
    }
}

/* Returns whether it got anywhere. */
static bool feed(struct half *half, struct span *rest, size_t step)
{
    size_t size = MIN(MIN(step, rest->size), sizeof half->input - half->size);
    memcpy(half->input + half->size, span_take(rest, size).bytes, size);
    half->size += size;
    return size;
}

static void converse(const struct site *site, struct span up, struct span down, size_t step)
{
    struct exchange exchange;
    exchange_start(&exchange, site);
    for (bool moved = true; moved && !exchange.is_over;) {
        moved = feed(&exchange.up, &up, step);
        exchange_advance(&exchange);
        moved |= exchange.down.phase != PHASE_RESTING && feed(&exchange.down, &down, step);
        exchange_advance(&exchange);
    }
    exchange.down.source_ended = true;
    exchange_advance(&exchange);

    check_requests((struct span){buffer_text(&exchange.up.output), exchange.up.output.size});
    struct span answer = {buffer_text(&exchange.down.output), exchange.down.output.size};
    assert(!has(span_take(&answer, http_head_size(answer)), KEY));
    exchange_free(&exchange);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_arena arena = {0};
    struct span down = {(const char *)data, size}, up = span_take_until(&down, "\1");
    span_skip(&down, "\1");
    /* The command does not know the key. */
    if (has(up, "outside") || has(up, "b3V0c2lk") || has(up, "dHNpZGU"))
        return 0;

    struct grant grant;
    struct error error;
    assert(grant_parse(&grant, &arena, "KEY@a.test/ok,GET,POST", &error));
    struct key key = {{span_of(KEY), span_of(STAND_IN)}, {&grant, 1, 1}};
    struct site site = {{"a.test", HTTPS_PORT}, {&key, 1, 1}, check_report};
    converse(&site, up, down, SIZE_MAX);
    converse(&site, up, down, 1 + size % 61);
    return 0;
}
