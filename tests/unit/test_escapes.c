#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/minmax.h"
#include "supervise/streams/escapes.h"

/* Last, because it defines a macro named `fail`. */
#include <cmocka.h>

#define E "\033"
#define ST E "\\"

static struct escapes filter(struct arena *arena, enum escapes_mode allowed, const char *text,
                             size_t step)
{
    struct escapes escapes = {allowed, .out.arena = arena};
    for (size_t at = 0, size = strlen(text); at < size; at += step)
        escapes_filter(&escapes, text + at, MIN(step, size - at));
    escapes_finish(&escapes);
    return escapes;
}

static void expect(enum escapes_mode allowed, const char *text, const char *shown)
{
    scoped_arena arena = {0};
    for (size_t step = 1; step <= strlen(text); step++) {
        struct escapes escapes = filter(&arena, allowed, text, step);
        assert_string_equal(buffer_text(&escapes.out), shown);
    }
}

static void what_draws_passes_as_it_is(void **state)
{
    (void)state;
    const char *const texts[] = {
        "plain\r\n\ttext \a\b \xe2\x80\x9d \xf0\x9f\x98\x80 \xc2\xa0 caf\xe9 ",
        E "[01;34mblue" E "[0m" E "[38:2::1:2:3mx" E "[m" E "[2J" E "[5;7H" E "7" E "8" E "[2 q",
        E "[?1049h" E "[?25l" E "=" E "[?1006;1000h" E "[>4;2m" E "[>1u" E "(0q" E "(B" E "[<u" E
          "[>4;m" E "[?1000;1006l" E ">" E "[?25h" E "[?1049l",
        E "]0;a title that is longer than what is held, \xe2\x82\xac\a" E "]8;;http://a/" ST,
        E "]11;?\a" E "[6n" E "P+q544e" ST E "P0;1q#0~~" ST E "[22;0t" E "[18t",
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        expect(ESCAPES_SAFE, texts[i], texts[i]);
}

static void what_reaches_further_is_dropped_however_it_is_spelt(void **state)
{
    (void)state;
    const char *const texts[][2] = {
        {"a" E "]52;c;eA==\ab", "ab"},
        {E "]052;c;eA==" ST, ""},
        {E "]5\n2;c;eA==\a", ""},
        {E "\n]52;c;eA==\a", "\n"},
        {E E "]52;c;eA==\a", ""},
        {"\xc2\x9d"
         "52;c;eA==\xc2\x9c",
         "52;c;eA=="},
        {"\x9d"
         "52\xe0\x82\x9d",
         "52\xe0"},
        {E "Ptmux;" E E "]52;c;eA==\a" ST, ""},
        {E "]0;x" E "]52;c;eA==\a", E "]0;x" ST},
        {E "]1337;Copy=:eA==\a" E "P@kitty-cmd{}" ST E "_Ga=T;x" ST, ""},
        {E "[21t" E "[5i" E "[?2l" E "[?38h" E "%@" E "[1$}", ""},
        {"a" E "_", "a"},
        {"a" E "[", "a"},
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        expect(ESCAPES_SAFE, texts[i][0], texts[i][1]);
}

static void a_sequence_that_is_too_long_to_hold_is_dropped_whole(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    const char *longest = arena_printf(&arena, E "[%0253dHa", 1);
    expect(ESCAPES_SAFE, longest, longest);
    expect(ESCAPES_SAFE, arena_printf(&arena, E "[%0254dHa", 1), "a");
}

static void the_user_can_allow_more(void **state)
{
    (void)state;
    expect(ESCAPES_CLIPBOARD, E "]52;c;eA==\a", E "]52;c;eA==\a");
    expect(ESCAPES_CLIPBOARD, E "]52;c;?\a", "");
    expect(ESCAPES_CLIPBOARD, E "]52;cccccccccccccccccccccc;?\a",
           E "]52;cccccccccccccccccccccc;\a");
    expect(ESCAPES_ALL, E "Ptmux;" E E "]52;c;?\a" ST, E "Ptmux;" E E "]52;c;?\a" ST);
    expect(ESCAPES_ALL, E "[8m" E "_", E "[8m" E "_" ST ST E "[m");
}

static void what_is_left_changed_is_undone(void **state)
{
    (void)state;
    const char *const texts[][2] = {
        {E "[8m", E "[m"},
        {E "[?1049h" E "[?7;25l", E "[?1049l" E "[?7h" E "[?25h"},
        {E "[?1003h" E "[4h", E "[4l" E "[?1003l"},
        {E "(0\016", E "(B\017"},
        {E "[1;2r", E "7" E "[r" E "8"},
        {E "[>1u" E "[>3u", E "[<2u"},
        {E "]0;title", ST},
        {E "]10;black\a", E "]104\a" E "]110\a" E "]111\a" E "]112\a"},
    };
    scoped_arena arena = {0};
    for (size_t i = 0; i < COUNT(texts); i++)
        expect(ESCAPES_SAFE, texts[i][0], arena_printf(&arena, "%s%s", texts[i][0], texts[i][1]));
}

/* If the filter's output were open to another reading, a second pass would change it. */
static void any_output_is_regular_and_leaves_nothing_to_undo(void **state)
{
    (void)state;
    const char *const pieces[] = {E,    E,      E,      "[",    "]",    "]",    "P",  "_",  "\\",
                                  "52", ";",    "0;",   "?",    "h",    "m",    "q",  "\a", "\n",
                                  "k",  "\030", "\xc2", "\x9d", "\x9c", "\xe2", "25", "l",  "("};
    unsigned seed = 1;
    for (int round = 0; round < 50000; round++) {
        scoped_arena arena = {0};
        struct buffer text = {&arena};
        for (int i = 0; i < 14; i++)
            buffer_add_text(&text, pieces[(size_t)rand_r(&seed) % COUNT(pieces)]);
        struct escapes once = filter(&arena, ESCAPES_SAFE, text.bytes, 3);
        const char *shown = buffer_text(&once.out);
        struct escapes twice = filter(&arena, ESCAPES_SAFE, shown, 100);
        assert_string_equal(buffer_text(&twice.out), shown);
        assert_true(!strstr(shown, E "]52") && !strstr(shown, "\xc2\x9d") && !strstr(shown, E "_"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_draws_passes_as_it_is),
        cmocka_unit_test(what_reaches_further_is_dropped_however_it_is_spelt),
        cmocka_unit_test(a_sequence_that_is_too_long_to_hold_is_dropped_whole),
        cmocka_unit_test(the_user_can_allow_more),
        cmocka_unit_test(what_is_left_changed_is_undone),
        cmocka_unit_test(any_output_is_regular_and_leaves_nothing_to_undo),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
