#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "base/text.h"
#include "spec/flags.h"
#include "spec/places.h"
#include "spec/units.h"
#include "supervise/streams/capture.h"

#include <cmocka.h>

struct reading {
    const char *text;
    uint64_t value;
};

static void sizes_read_as_people_write_them(void **state)
{
    (void)state;
    const struct reading good[] = {
        {"256M", 256 * MIB},  {"256m", 256 * MIB}, {"256MiB", 256 * MIB}, {"256 MB", 256 * MIB},
        {"1.5g", 1536 * MIB}, {"8000", 8000},      {".5k", 512},          {"1024T", GIB << 20},
    };
    const char *bad[] = {"",
                         "M",
                         "1,5G",
                         "-1",
                         "1e3",
                         "0x10",
                         "1.2.3",
                         "1X",
                         "1025T",
                         "1G 2M",
                         "99999999999999999999"};
    struct error error;
    uint64_t value;
    for (size_t i = 0; i < COUNT(good); i++) {
        assert_true(parse_size(good[i].text, &value, &error));
        assert_int_equal(value, good[i].value);
    }
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_false(parse_size(bad[i], &value, &error));
}

static void times_read_as_people_write_them(void **state)
{
    (void)state;
    const struct reading good[] = {{"30", 30000},        {"30s", 30000}, {"500ms", 500},
                                   {"2m", 120000},       {"0.0001", 1},  {"1.5h", 5400000},
                                   {"365d", 31536000000}};
    struct error error;
    uint64_t value;
    for (size_t i = 0; i < COUNT(good); i++) {
        assert_true(parse_time(good[i].text, &value, &error));
        assert_int_equal(value, good[i].value);
    }
    assert_false(parse_time("366d", &value, &error));
    assert_false(parse_time("1m30s", &value, &error));
}

static void options_end_at_the_command(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    struct invocation given = {0};
    struct error error;
    char *words[] = {"-qe", "A=1", "--ro=a:b:/c", "--pids", "5", "ls", "--json", "--", NULL};
    assert_true(flags_parse(&given, &arena, FOR_RUN, NULL, words, &error));
    assert_true(given.quiet && !given.json);
    assert_string_equal(text_join(&arena, &given.command.words, " "), "ls --json --");
    assert_string_equal(given.spec.paths.items[0].path, "a:b");
    assert_string_equal(given.spec.paths.items[0].dest, "/c");
    assert_string_equal(spec_origin(&given.spec, "pids").label, "--pids");
}

static void after_a_fault_the_commands_words_name_no_file(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    struct invocation given = {0};
    struct error error;
    char *words[] = {"--bad", "--log", "ours", "tool", "--result", "precious", NULL};
    assert_false(flags_parse(&given, &arena, FOR_RUN, NULL, words, &error));
    assert_string_equal(given.spec.log_file, "ours");
    assert_null(given.spec.result_file);
}

static void counts_have_their_stated_limits(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    struct invocation given = {0};
    struct error error;
    assert_true(option_set(&given, &arena, "pids", "4000000", (struct origin){0}, &error));
    assert_false(option_set(&given, &arena, "pids", "4000001", (struct origin){0}, &error));
    assert_true(option_set(&given, &arena, "memory", "4M", (struct origin){0}, &error));
    assert_false(option_set(&given, &arena, "memory", "4095K", (struct origin){0}, &error));
    assert_true(option_set(&given, &arena, "max-output", "1G", (struct origin){0}, &error));
    assert_false(option_set(&given, &arena, "max-output", "1025M", (struct origin){0}, &error));
    for (int i = 0; i <= 64; i++)
        assert_int_equal(option_set(&given, &arena, "reach", "80", (struct origin){0}, &error),
                         i < 64);
}

/* Stored drafts and homes are found by this name. The hash is FNV-1a's published one for "a". */
static void the_name_of_a_workspaces_state_is_fixed(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    assert_string_equal(place_workspace_state(&arena, "/s", "a"),
                        "/s/workspaces/a-d228cb696f1a8caf78912b704e4a8964");
}

static void a_capture_does_not_depend_on_how_the_bytes_arrive(void **state)
{
    (void)state;
    const char text[] = "abcdefghijklmnopqrstuvwxyz";
    for (size_t step = 1; step <= 26; step++) {
        scoped_arena arena = {0};
        struct capture capture = {.arena = &arena, .limit = 7};
        for (size_t at = 0; at < 26; at += step)
            capture_add(&capture, text + at, at + step > 26 ? 26 - at : step);
        struct captured kept = capture_finish(&capture);
        assert_string_equal(arena_strndup(&arena, kept.bytes, kept.size),
                            "abc\n[... 19 bytes left out ...]\nwxyz");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_read_as_people_write_them),
        cmocka_unit_test(times_read_as_people_write_them),
        cmocka_unit_test(options_end_at_the_command),
        cmocka_unit_test(after_a_fault_the_commands_words_name_no_file),
        cmocka_unit_test(counts_have_their_stated_limits),
        cmocka_unit_test(the_name_of_a_workspaces_state_is_fixed),
        cmocka_unit_test(a_capture_does_not_depend_on_how_the_bytes_arrive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
