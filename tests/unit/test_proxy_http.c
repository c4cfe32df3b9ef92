#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/text.h"
#include "proxy/http.h"

#include <cmocka.h>

struct parsed {
    struct dial_request request;
    struct body body;
    struct head fields;
};

static bool parse(const char *text, struct parsed *parsed)
{
    struct error error;
    parsed->request.id = 0;
    assert_int_equal(http_head_size(span_of(text)), strlen(text));
    return http_parse_request(span_of(text), &parsed->request, &parsed->body, &parsed->fields,
                              &error);
}

static void assert_head(const struct head *head, const char *text)
{
    scoped_arena arena = {0};
    assert_string_equal(arena_strndup(&arena, head->bytes, head->size), text);
}

static void a_plain_request_is_written_anew(void **state)
{
    (void)state;
    struct parsed parsed;
    assert_true(parse("POST HTTP://A.test.?q#part HTTP/1.1\nHost: b.test\r\nAccept: */*\n"
                      "proxy-authorization: x\r\nConnection: keep-alive\r\nUpgrade: h2c\r\n"
                      "Content-Length: 12 \r\n\r\n",
                      &parsed));
    assert_int_equal(parsed.request.purpose, PURPOSE_PLAIN);
    assert_string_equal(parsed.request.target.host, "a.test");
    assert_int_equal(parsed.request.target.port, 80);
    assert_string_equal(parsed.request.path, "/?q");
    assert_int_equal(parsed.body.left, 12);
    assert_head(&parsed.fields, "Accept: */*\r\nContent-Length: 12 \r\nConnection: close\r\n\r\n");
}

static void a_tunnel_passes_on_nothing_of_its_head(void **state)
{
    (void)state;
    struct parsed parsed;
    assert_true(parse("CONNECT [::1]:22 HTTP/1.0\r\nUser-Agent: x\r\n\r\n", &parsed));
    assert_int_equal(parsed.request.purpose, PURPOSE_TUNNEL);
    assert_string_equal(parsed.request.target.host, "::1");
    assert_int_equal(parsed.request.target.port, 22);
    assert_int_equal(parsed.fields.size, 0);
}

static void doubtful_requests_are_refused(void **state)
{
    (void)state;
#define GET "GET http://a.test/ HTTP/1.1\r\n"
    static const char *const cases[] = {
        "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "GET https://a.test/ HTTP/1.1\r\n\r\n",
        "GET http://a.test/ HTTP/2.0\r\n\r\n",
        "GET  http://a.test/ HTTP/1.1\r\n\r\n",
        "GET http://a.test/\rx HTTP/1.1\r\n\r\n",
        "TRACE http://a.test/ HTTP/1.1\r\n\r\n",
        "PUT http://a.test/ HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
        GET "Host : b.test\r\n\r\n",
        GET "A: b\r\n Host: b.test\r\n\r\n",
        GET "A: b\rHost: b.test\r\n\r\n",
        GET "Content-Length: 1\r\nContent-Length: 1\r\n\r\n",
        GET "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        GET "Content-Length: +1\r\n\r\n",
        GET "Content-Length: 9223372036854775808\r\n\r\n",
        GET "Transfer-Encoding: gzip, chunked\r\n\r\n",
    };
    struct parsed parsed;
    assert_true(parse(GET "\r\n", &parsed));
    for (size_t i = 0; i < COUNT(cases); i++)
        if (parse(cases[i], &parsed))
            fail_msg("took %s", cases[i]);
}

static void a_body_ends_where_its_chunks_say(void **state)
{
    (void)state;
    static const struct {
        const char *bytes;
        ssize_t taken;
    } cases[] = {
        {"3\r\nabc\r\n0\r\n\r\nGET", 13},
        {"A;x=y\r\n0\r\n\r\n56789\r\n0\r\nA: b\r\n\r\nGET", 30},
        {"3\nabc\r\n", -1},
        {"3;\nabc\r\n", -1},
        {"3\r\nabcd\r\n", -1},
        {"\r\n", -1},
        {"0x3\r\n", -1},
        {"0\r\n\nGET", -1},
        {"10000000000000000\r\n", -1},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct body body = {.state = BODY_CHUNK_START};
        assert_int_equal(body_take(&body, cases[i].bytes, strlen(cases[i].bytes)), cases[i].taken);
    }
}

static void a_response_says_that_it_is_the_last(void **state)
{
    (void)state;
    struct head head;
    http_rewrite_response(span_of("HTTP/1.1 200 OK\nKeep-Alive: timeout=5\r\nA: b\r\n\r\n"), &head);
    assert_head(&head, "HTTP/1.1 200 OK\r\nA: b\r\nConnection: close\r\n\r\n");
}

static void the_head_that_grows_most_still_fits(void **state)
{
    (void)state;
    char bytes[MAX_HEAD];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = i % 2 ? '\n' : 'a';
    struct head head;
    http_rewrite_response((struct span){bytes, sizeof bytes}, &head);
    assert_in_range(head.size, MAX_HEAD / 2 * 3, sizeof head.bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plain_request_is_written_anew),
        cmocka_unit_test(a_tunnel_passes_on_nothing_of_its_head),
        cmocka_unit_test(doubtful_requests_are_refused),
        cmocka_unit_test(a_body_ends_where_its_chunks_say),
        cmocka_unit_test(a_response_says_that_it_is_the_last),
        cmocka_unit_test(the_head_that_grows_most_still_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
