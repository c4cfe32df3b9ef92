#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/text.h"
#include "proxy/broker.h"
#include "proxy/upstream.h"

#include <cmocka.h>

static struct endpoint endpoint(const char *text)
{
    struct endpoint parsed;
    struct error error;
    if (!endpoint_parse(&parsed, span_of(text), &error))
        fail_msg("%s: %s", text, error.text);
    return parsed;
}

static struct in6_addr address(const char *text)
{
    struct in6_addr parsed;
    assert_true(host_address(text, &parsed));
    return parsed;
}

static struct network_plan listing(struct arena *arena, const char *rules)
{
    struct network_plan network = {0};
    struct error error;
    string_list texts = text_split(arena, rules, " ");
    each (text, &texts)
        assert_true(host_rule_parse(list_push(arena, &network.hosts), *text, &error));
    return network;
}

static void each_host_has_one_spelling(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    static const char *const cases[][2] = {
        {"Example.ORG.", "example.org"},   {"example.org.:8080", "example.org:8080"},
        {"_a.b-c.test", "_a.b-c.test"},    {"192.0.2.1:1", "192.0.2.1:1"},
        {"[0:0::1]:65535", "[::1]:65535"}, {"[2001:DB8::0]", "[2001:db8::]"},
        {"1.2.3.test", "1.2.3.test"},      {"0xzz", "0xzz"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct endpoint parsed = endpoint(cases[i][0]);
        assert_string_equal(endpoint_text(&arena, &parsed, 0), cases[i][1]);
    }
}

static void odd_spellings_are_refused(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    string_list odd = text_split(
        &arena,
        ". a..test .a.test a.test.. -a.test a%2etest u@a.test a.test/ a.test\\b \xc3\xa9.test "
        "2130706433 0x7f000001 0X7F.1 127.1 0177.0.0.1 127.0.0.01 127.0.0.1. 1.2.3.4.5 a.1 0x "
        "::1 [::1 [::1]x [::1%lo] [::ffff:127.0.0.1] [127.0.0.1] [a.test] [] :80 a.test: a.test:0 "
        "a.test:080 a.test:65536 a.test:+80 a.test:80:80 a.test:http",
        " ");
    *list_push(&arena, &odd) = "";
    *list_push(&arena, &odd) = "a test";
    *list_push(&arena, &odd) = arena_printf(&arena, "a%063d.test", 0);
    *list_push(&arena, &odd) = arena_printf(&arena, "%063d.%063d.%063d.a%061d", 0, 0, 0, 0);
    struct endpoint parsed;
    struct error error;
    each (text, &odd)
        if (endpoint_parse(&parsed, span_of(*text), &error))
            fail_msg("took '%s'", *text);
    assert_false(endpoint_parse(&parsed, (struct span){"a.test\0.b.test", 14}, &error));
    assert_false(endpoint_parse(&parsed, (struct span){"a.test:80\0", 10}, &error));
    endpoint(arena_printf(&arena, "%063d.%063d.%063d.a%060d.", 0, 0, 0, 0));
}

static void rules_match_whole_labels_and_the_port(void **state)
{
    (void)state;
    static const struct {
        const char *rules, *target;
        bool allowed;
    } cases[] = {
        {"", "a.test:443", false},
        {"a.test", "a.test:443", true},
        {"A.test.", "a.TEST:80", true},
        {"a.test", "a.test:8080", false},
        {"a.test:8080", "a.test:8080", true},
        {"a.test:8080", "a.test:443", false},
        {"a.test", "b.a.test:443", false},
        {"a.test", "ba.test:443", false},
        {"a.test", "a.test.b.test:443", false},
        {"*.a.test", "b.a.test:443", true},
        {"*.a.test", "c.b.a.test:443", true},
        {"*.a.test", "a.test:443", false},
        {"*.a.test", "ba.test:443", false},
        {"*.a.test:22", "b.a.test:443", false},
        {"[::1]:81", "[0::1]:81", true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_arena arena = {0};
        struct network_plan network = listing(&arena, cases[i].rules);
        struct endpoint target = endpoint(cases[i].target);
        if ((policy_match(&network, &target) != NULL) != cases[i].allowed)
            fail_msg("'%s' against %s", cases[i].rules, cases[i].target);
    }
}

static void addresses_have_their_scope(void **state)
{
    (void)state;
    static const char *const cases[] = {
        [SCOPE_PUBLIC] = "203.0.113.1 172.15.255.255 172.32.0.0 100.128.0.0 2001:db8::1 "
                         "64:ff9b::203.0.113.1 2002:cb00:7101::",
        [SCOPE_PRIVATE] = "10.0.0.1 172.16.0.0 172.31.255.255 192.168.0.1 100.64.0.1 224.0.0.1 "
                          "255.255.255.255 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 "
                          "64:ff9b::10.0.0.1 64:ff9b::127.0.0.1 64:ff9b:1::1 2002:c0a8:1::",
        [SCOPE_LOOPBACK] = "127.0.0.1 127.255.0.9 0.0.0.0 :: ::1 ::ffff:127.0.0.1",
        [SCOPE_LINK_LOCAL] = "169.254.7.7 fe80::1 febf::1 64:ff9b::169.254.7.7",
    };
    for (size_t scope = 0; scope < COUNT(cases); scope++) {
        scoped_arena arena = {0};
        string_list texts = text_split(&arena, cases[scope], " ");
        each (text, &texts) {
            struct in6_addr parsed = address(*text);
            if (address_scope(&parsed) != scope)
                fail_msg("%s is not %s", *text, scope_name(scope));
        }
    }
}

static void private_addresses_must_be_listed(void **state)
{
    (void)state;
    static const struct {
        const char *rules, *address;
        bool mirror, allowed;
    } cases[] = {
        {"a.test:81", "203.0.113.1", false, true},
        {"a.test:81", "10.0.0.1", false, false},
        {"a.test:81 10.0.0.1", "10.0.0.1", false, true},
        {"a.test:81 10.0.0.1:81", "10.0.0.1", false, true},
        {"a.test:81 10.0.0.1:82", "10.0.0.1", false, false},
        {"a.test:81 10.0.0.2", "10.0.0.1", false, false},
        {"a.test:81 localhost", "::1", false, true},
        {"a.test:81 localhost", "10.0.0.1", false, false},
        {"a.test:81 localhost:82", "127.0.0.1", false, false},
        {"a.test:81 *.localhost", "127.0.0.1", false, false},
        {"a.test:81", "10.0.0.1", true, true},
        {"a.test:81", "127.0.0.1", true, true},
        {"a.test:81", "169.254.7.7", true, false},
        {"b.test:81 a.test:81", "10.0.0.1", true, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_arena arena = {0};
        struct network_plan network = listing(&arena, cases[i].rules);
        each (rule, &network.hosts)
            rule->mirror = cases[i].mirror && rule == network.hosts.items;
        struct endpoint target = endpoint("a.test:81");
        struct in6_addr resolved = address(cases[i].address);
        if (policy_allows_address(&network, &target, &resolved) != cases[i].allowed)
            fail_msg("'%s' at %s", cases[i].rules, cases[i].address);
    }
}

static void the_broker_does_not_trust_the_relay(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    struct network_plan network = listing(&arena, "*.a.test");
    struct dial_reply reply;
    static const struct dial_request good = {1, PURPOSE_PLAIN, 0, {"b.a.test", 80}, 1, "GET", "/"};
    assert_true(broker_admits(&network, &good, sizeof good, &reply));
    assert_false(broker_admits(&network, &good, offsetof(struct dial_request, path) + 1, &reply));

    static const struct dial_request bad[] = {
        {1, PURPOSE_PLAIN, 0, {"b.test", 80}, 1, "GET", "/"},
        {1, PURPOSE_PLAIN, 0, {"b.test/.a.test", 80}, 1, "GET", "/"},
        {1, PURPOSE_PLAIN, 0, {"b.a.test:80", 0}, 1, "GET", "/"},
        {1, PURPOSE_PLAIN, 0, {"b.a.test", 80}, 1, "GET", "@b.test/"},
        {1, PURPOSE_PLAIN, 0, {"b.a.test", 80}, 1, "GET", "/ HTTP/1.1\r\nHost: b.test"},
        {1, PURPOSE_PLAIN, 0, {"b.a.test", 80}, 1, "GET http://b.test", "/"},
        {1, PURPOSE_PLAIN, 0, {"b.a.test", 80}, 1, "TRACE", "/"},
        {1, PURPOSE_REACH, 0, {"b.a.test", 80}},
        {1, PURPOSE_PUBLISH, 0, {"b.a.test", 80}},
    };
    for (size_t i = 0; i < COUNT(bad); i++) {
        assert_false(broker_admits(&network, &bad[i], sizeof bad[i], &reply));
        assert_int_equal(reply.kind, REPLY_REFUSED);
    }
}

static void no_proxy_takes_the_usual_forms(void **state)
{
    (void)state;
    static const struct {
        const char *entry, *target;
        bool bypassed;
    } cases[] = {
        {"*", "a.test:80", true},           {"a.test", "a.test:80", true},
        {"A.test", "b.a.test:80", true},    {".a.test", "b.a.test:80", true},
        {"*.a.test", "b.a.test:80", true},  {"a.test", "ba.test:80", false},
        {"a.test:81", "a.test:80", false},  {"a.test:80", "a.test:80", true},
        {"10.0.0.0/8", "10.1.2.3:1", true}, {"10.0.0.0/8", "11.1.2.3:1", false},
        {"fd00::/8", "[fd01::1]:1", true},  {"10.0.0.0/33", "10.0.0.0:1", false},
        {"b.test", "localhost:1", true},    {"b.test", "127.0.0.2:1", true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *entry = cases[i].entry;
        struct endpoint target = endpoint(cases[i].target);
        if (upstream_bypassed(&(string_list){&entry, 1, 1}, &target) != cases[i].bypassed)
            fail_msg("'%s' against %s", entry, cases[i].target);
    }
}

static void credentials_are_decoded_and_encoded(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    static const char *const cases[][2] = {
        {"http://p.test:1", ""},
        {"http://a:b@p.test", "Proxy-Authorization: Basic YTpi\r\n"},
        {"a:b%40@p.test/", "Proxy-Authorization: Basic YTpiQA==\r\n"},
        {"http://a:b@%@p.test", "Proxy-Authorization: Basic YTpiQCU=\r\n"},
        {"http://ab@p.test", "Proxy-Authorization: Basic YWI6\r\n"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(upstream_authorization(&arena, cases[i][0]), cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_host_has_one_spelling),
        cmocka_unit_test(odd_spellings_are_refused),
        cmocka_unit_test(rules_match_whole_labels_and_the_port),
        cmocka_unit_test(addresses_have_their_scope),
        cmocka_unit_test(private_addresses_must_be_listed),
        cmocka_unit_test(the_broker_does_not_trust_the_relay),
        cmocka_unit_test(no_proxy_takes_the_usual_forms),
        cmocka_unit_test(credentials_are_decoded_and_encoded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
