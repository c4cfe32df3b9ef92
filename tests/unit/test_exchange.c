/* What depends on where the packets of a response are cut, which no server lets a test choose. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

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
    memcpy(half->input + half->size, bytes.bytes, bytes.size);
    half->size += bytes.size;
    exchange_advance(exchange);
}

/* What the command gets of a response that comes in two pieces. */
static const char *answer(struct arena *arena, const char *key_text, const char *response,
                          size_t cut)
{
    struct grant grant = {"KEY", {"a.test"}, ""};
    struct key key = {{span_of(key_text), span_of(STAND_IN)}, {&grant, 1, 1}};
    struct site site = {{"a.test", HTTPS_PORT}, {&key, 1, 1}, ignore};
    struct exchange exchange;
    struct span rest = span_of(response);
    exchange_start(&exchange, &site);
    feed(&exchange, &exchange.up, span_of("GET / HTTP/1.1\r\n\r\n"));
    feed(&exchange, &exchange.down, span_take(&rest, cut));
    feed(&exchange, &exchange.down, rest);
    const char *got = arena_strdup(arena, buffer_text(&exchange.down.output));
    exchange_free(&exchange);
    return got;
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
        cmocka_unit_test(what_is_held_back_tells_nothing_of_the_key),
        cmocka_unit_test(a_short_password_is_swapped_back_only_as_a_word),
        cmocka_unit_test(an_answer_that_could_be_read_two_ways_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
