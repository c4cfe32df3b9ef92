#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "workspace/git/formats/config.h"
#include "workspace/git/formats/pattern.h"
#include "workspace/memory.h"
#include "workspace/secrets/names.h"

#include <cmocka.h>

/* The entries as "section/subsection/name=value;", and a "!" if git would stop at a bad line. */
static const char *parsed(struct arena *arena, const char *text)
{
    config_list entries = {0};
    bool sound = gitconfig_parse(arena, text, strlen(text), &entries);
    struct buffer out = {.arena = arena};
    each (entry, &entries)
        buffer_printf(&out, "%s/%s/%s=%s;", entry->section,
                      entry->subsection ? entry->subsection : "", entry->name,
                      entry->value ? entry->value : "(none)");
    buffer_add_text(&out, sound ? "" : "!");
    return buffer_text(&out);
}

static void config_syntax(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"[Core]\n\tHooksPath = a b  # c\n", "core//hookspath=a b;"},
        {"\xef\xbb\xbf[a]b=c\r\nd\r\n", "a//b=c;a//d=(none);"},
        {"[a \"B.\\\"c\"] d = \" e;\"\\\nf\\t", "a/B.\"c/d= e;f\t;"},
        {"[A.B]\nc=", "a/b/c=;"},
        {"; [a]\n# b\n[c][d]e=1", "d//e=1;"},
        {"[a]\nb=1\nc=\"open\n", "a//b=1;!"},
        {"[a]\nb=\\q", "!"},
        {"[a \"b]\n", "!"},
        {"[]", "!"},
        {"[a]\n1b=2", "!"},
    };
    scoped_arena arena = {0};
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(parsed(&arena, cases[i][0]), cases[i][1]);
}

static void config_keys(void **state)
{
    (void)state;
    struct config_entry plain = {"core", NULL, "pager"}, named = {"filter", "lfs", "clean"};
    assert_true(gitconfig_is(&plain, "core.pager"));
    assert_false(gitconfig_is(&plain, "core.*.pager"));
    assert_true(gitconfig_is(&named, "filter.*.clean"));
    assert_true(gitconfig_is(&named, "filter.lfs.clean"));
    assert_false(gitconfig_is(&named, "filter.lfs2.clean"));
    assert_false(gitconfig_is(&named, "filter.clean"));
}

static void pointers(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    assert_string_equal(pointer_parse(&arena, "gitdir: a b \r\n\n", 15, "gitdir: "), "a b ");
    assert_null(pointer_parse(&arena, "gitdir: \n", 9, "gitdir: "));
    assert_null(pointer_parse(&arena, "gitdir:a", 8, "gitdir: "));
}

static void patterns(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    assert_true(pattern_matches(&arena, "/a/**/d/*", "/a/d/b/d/e", false));
    assert_true(pattern_matches(&arena, "**/A/**", "/x/a/.git", true));
    assert_false(pattern_matches(&arena, "**/A/**", "/x/a/.git", false));
    assert_false(pattern_matches(&arena, "/a/*", "/a/b/c", false));

    const char *odd = "/a b/[c]*?\\/d\ne", *escaped = pattern_escape(&arena, odd);
    assert_null(strpbrk(escaped, " \n"));
    assert_true(pattern_matches(&arena, escaped, odd, false));
    assert_false(pattern_matches(&arena, escaped, "/a b/cxx\\/d\ne", false));
}

/* The sizes straddle the end of a block, where the padding changes. */
static void blob_hashes(void **state)
{
    (void)state;
    static const struct {
        size_t size;
        const char *hash;
    } cases[] = {
        {0, "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"},
        {47, "f3ac27a142178d6dd895e6ea84a46c6466daad10"},
        {48, "2a560968cf1f21e1b2d29af08f907797bf3b9038"},
        {56, "15ee40eb50938ee1368ad9db1f91fcefbca6b5f9"},
        {1000, "012b3279398166a8f9e06174a33624048581648a"},
    };
    static const char zeros[1000];
    scoped_arena arena = {0};
    for (size_t i = 0; i < COUNT(cases); i++) {
        unsigned char hash[SHA1_SIZE];
        struct buffer text = {.arena = &arena};
        blob_hash(zeros, cases[i].size, SHA1_SIZE, hash);
        for (size_t j = 0; j < sizeof hash; j++)
            buffer_printf(&text, "%02x", hash[j]);
        assert_string_equal(text.bytes, cases[i].hash);
    }
}

static void add_words(struct buffer *out, const char *name, const uint32_t *words, size_t count)
{
    buffer_add_text(out, name);
    for (size_t i = 0; i < count; i++)
        buffer_add(out, &(uint32_t){htobe32(words[i])}, 4);
}

/* A version 2 index with one gitlink, which ends at byte 84, and then an extension. */
static bool accepts(const char *path, const char *extension, const uint32_t *words, size_t count)
{
    static const char zeros[32];
    scoped_arena arena = {0};
    struct buffer out = {.arena = &arena};
    add_words(&out, "DIRC", (uint32_t[17]){2, 1, [8] = 0160000}, 17);
    buffer_add(&out, (char[]){0, 4}, 2);
    buffer_add(&out, path, 4);
    buffer_add(&out, zeros, 6);
    add_words(&out, extension, words, count);
    buffer_add(&out, zeros, SHA1_SIZE);

    struct index index = {.hash_size = SHA1_SIZE};
    if (!index_parse(&index, &arena, out.bytes, out.size, "/nonexistent")) {
        assert_int_equal(errno, EBADMSG);
        return false;
    }
    assert_int_equal(index_find(&index.entries, path)->kind, ENTRY_GITLINK);
    return true;
}

static void index_paths_stay_within(void **state)
{
    (void)state;
    assert_true(accepts("a/.b", "", NULL, 0));
    assert_false(accepts("../b", "", NULL, 0));
    assert_false(accepts("/abc", "", NULL, 0));
    assert_false(accepts("a\0bc", "", NULL, 0));
}

static void index_extensions_cannot_lie(void **state)
{
    (void)state;
    assert_true(accepts("abcd", "IEOT", (uint32_t[]){12, 1, 12, 1}, 4));
    assert_false(accepts("abcd", "IEOT", (uint32_t[]){12, 1, 20, 1}, 4));
    assert_false(accepts("abcd", "IEOT", (uint32_t[]){12, 1, 12, 2}, 4));
    assert_true(accepts("abcd", "EOIE", (uint32_t[7]){24, 84}, 7));
    assert_false(accepts("abcd", "EOIE", (uint32_t[7]){24, 92}, 7));
    assert_true(accepts("abcd", "NEWS", (uint32_t[]){0}, 1));
    assert_false(accepts("abcd", "news", (uint32_t[]){0}, 1));
    assert_false(accepts("abcd", "NEWS", (uint32_t[]){1}, 1));
    assert_false(accepts("abcd", "link", (uint32_t[6]){20, 1}, 6));
}

static void secret_names(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    struct secret_names names = {0};
    secret_names_load(&names, &arena);
    assert_true(is_secret_path(&names, ".env.local"));
    assert_true(is_secret_path(&names, "client_secret.json"));
    assert_true(is_secret_path(&names, "prod.env"));
    assert_false(is_secret_path(&names, ".env.local.example"));
    assert_false(is_secret_path(&names, ".environment"));
    assert_true(is_secret_path(&names, "a/.aws/credentials.bak~"));
    assert_false(is_secret_path(&names, "aws/credentials"));
    assert_false(is_secret_path(&names, "~"));
    assert_false(is_secret_path(&names, ""));
}

static void memory_comes_back(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    static const char names[] = "a\0s.env";
    struct memory memory = {0};
    *list_push(&arena, &memory.known) = "a/.env";
    struct folder_record *folder = arena_alloc(&arena, sizeof *folder + sizeof names);
    *folder = (struct folder_record){{1, 2, 3}, .size = sizeof names};
    memcpy(folder->text, names, sizeof names);
    struct searched_tree *tree = list_push(&arena, &memory.trees);
    tree->root = "/p";
    *list_push(&arena, &tree->folders) = folder;
    struct index_record *index = list_push(&arena, &memory.indexes);
    index->dir = "/p/.git";
    *list_push(&arena, &index->entries) = (struct index_entry){"sub", ENTRY_GITLINK, .hash = {7}};

    size_t size;
    const char *bytes = memory_format(&memory, &arena, &size);
    assert_true(memory_store("state/search", bytes, size));
    struct memory again;
    assert_true(memory_load(&again, &arena, "state/search"));
    assert_string_equal(again.known.items[0], "a/.env");
    folder = again.trees.items[0].folders.items[0];
    assert_true(stamp_same(folder->stamp, (struct stamp){1, 2, 3}));
    assert_memory_equal(folder->text, names, sizeof names);
    assert_int_equal(again.indexes.items[0].entries.items[0].kind, ENTRY_GITLINK);
    assert_int_equal(again.indexes.items[0].entries.items[0].hash[0], 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(config_syntax),
        cmocka_unit_test(config_keys),
        cmocka_unit_test(pointers),
        cmocka_unit_test(patterns),
        cmocka_unit_test(blob_hashes),
        cmocka_unit_test(index_paths_stay_within),
        cmocka_unit_test(index_extensions_cannot_lie),
        cmocka_unit_test(secret_names),
        cmocka_unit_test(memory_comes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
