/* What depends on where the packets of a response are cut, which no server lets a test choose. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "base/minmax.h"
#include "proxy/keys/exchange.h"

#include <cmocka.h>

#define KEY "outside-outside-outside"
#define STAND_IN "inside--inside--inside-"

static void ignore(const struct key_report *report)
{
    assert_non_null(report);
}

static void feed(struct exchange *exchange, struct half *half, struct span bytes)
{
    size_t size = MIN(bytes.size, sizeof half->input - half->size);
    memcpy(half->input + half->size, bytes.bytes, size);
    half->size += size;
    exchange_advance(exchange);
}

/* What the command gets of a response that comes in two pieces. */
static const char *converse(struct arena *arena, const char *key_text, const char *request,
                            const char *response, size_t cut, bool then_ends)
{
    struct grant grant = {"KEY", {"a.test"}, ""};
    struct key key = {{span_of(key_text), span_of(STAND_IN)}, {&grant, 1, 1}};
    struct site site = {{"a.test", HTTPS_PORT}, {&key, 1, 1}, ignore};
    struct exchange exchange;
    struct span rest = span_of(response);
    exchange_start(&exchange, &site);
    feed(&exchange, &exchange.up, span_of(request));
    feed(&exchange, &exchange.down, span_take(&rest, cut));
    exchange.down.source_ended = then_ends;
    feed(&exchange, &exchange.down, rest);
    const char *got = arena_strdup(arena, buffer_text(&exchange.down.output));
    exchange_free(&exchange);
    return got;
}

static const char *answer(struct arena *arena, const char *key_text, const char *response,
                          size_t cut)
{
    return converse(arena, key_text, "GET / HTTP/1.1\r\n\r\n", response, cut, false);
}

static void a_key_is_swapped_back_wherever_it_is_cut(void **state)
{
    static const char *const forms[] = {
        "HTTP/1.1 200 %1$s\r\nA: %1$s\r\nContent-Length: 25\r\n\r\n<%1$s>",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n17\r\n%1$s\r\n0\r\n\r\n",
    };
    scoped_arena arena = {0};
    for (size_t i = 0; i < COUNT(forms); i++) {
        const char *response = arena_printf(&arena, forms[i], KEY);
        for (size_t cut = 0; cut <= strlen(response); cut++)
            assert_string_equal(answer(&arena, KEY, response, cut),
                                arena_printf(&arena, forms[i], STAND_IN));
    }
    (void)state;
}

/* Where the chunks that hutch adds begin is not the point, so the client here takes none. */
static void so_it_is_in_a_body_with_no_length(void **state)
{
    const char *response = "HTTP/1.1 200 OK\r\n\r\n<" KEY ">";
    scoped_arena arena = {0};
    for (size_t cut = 0; cut <= strlen(response); cut++)
        assert_string_equal(converse(&arena, KEY, "GET / HTTP/1.0\r\n\r\n", response, cut, true),
                            "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n<" STAND_IN ">");
    (void)state;
}

static void what_is_held_back_tells_nothing_of_the_key(void **state)
{
    scoped_arena arena = {0};
    const char *start = "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nline\n";
    assert_string_equal(answer(&arena, KEY, arena_printf(&arena, "%souts", start), 0), start);
    assert_string_equal(answer(&arena, KEY, arena_printf(&arena, "%selse", start), 0), start);
    (void)state;
}

static void a_short_password_is_swapped_back_only_as_a_word(void **state)
{
    scoped_arena arena = {0};
    assert_string_equal(answer(&arena, "test", "HTTP/1.1 204 OK\r\nA: /latest?p=test\r\n\r\n", 0),
                        "HTTP/1.1 204 OK\r\nA: /latest?p=" STAND_IN "\r\n\r\n");
    const char *counted = "HTTP/1.1 200 OK\r\nContent-Length: 1234\r\n\r\n";
    assert_string_equal(answer(&arena, "1234", counted, 0), counted);
    (void)state;
}

static void a_head_has_at_most_32k(void **state)
{
    scoped_arena arena = {0};
    const char *done = "HTTP/1.1 204 OK\r\n\r\n";
    for (int more = 0; more < 2; more++) {
        int filler = 32768 + more - (int)strlen("HTTP/1.1 204 OK\r\nA: \r\n\r\n");
        const char *request = arena_printf(&arena, "GET /a HTTP/1.1\r\nA: %0*d\r\n\r\n", filler, 0);
        const char *response =
            arena_printf(&arena, "HTTP/1.1 204 OK\r\nA: %0*d\r\n\r\n", filler, 0);
        assert_int_equal(http_status(span_of(converse(&arena, KEY, request, done, 0, false))),
                         more ? 431 : 204);
        assert_int_equal(http_status(span_of(answer(&arena, KEY, response, 0))), more ? 502 : 204);
    }
    (void)state;
}

static void an_answer_that_could_be_read_two_ways_is_refused(void **state)
{
    static const char *const responses[] = {
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "HTTP/1.1 101 Switching\r\n\r\n",
        "SSH-2.0\r\n\r\n",
    };
    scoped_arena arena = {0};
    for (size_t i = 0; i < COUNT(responses); i++)
        assert_true(starts_with(answer(&arena, KEY, responses[i], 0), "HTTP/1.1 502 "));
    (void)state;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_is_swapped_back_wherever_it_is_cut),
        cmocka_unit_test(so_it_is_in_a_body_with_no_length),
        cmocka_unit_test(what_is_held_back_tells_nothing_of_the_key),
        cmocka_unit_test(a_short_password_is_swapped_back_only_as_a_word),
        cmocka_unit_test(a_head_has_at_most_32k),
        cmocka_unit_test(an_answer_that_could_be_read_two_ways_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
