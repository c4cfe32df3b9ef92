/* Whatever is read from a configuration can be written out and read back the same. */
#include <assert.h>

#include "workspace/git/formats/config.h"
#include "workspace/git/formats/pattern.h"
#include "workspace/git/formats/shell.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool both(const char *left, const char *right)
{
    return left && right ? same(left, right) : left == right;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_arena arena = {0};
    const char *pointer = pointer_parse(&arena, (const char *)data, size, "gitdir: ");
    assert(!pointer || pointer[0]);

    config_list entries = {0};
    gitconfig_parse(&arena, (const char *)data, size, &entries);
    each (entry, &entries) {
        if (!entry->section[0])
            continue;
        struct buffer text = {.arena = &arena};
        config_list again = {0};
        gitconfig_format(&text, entry);
        if (!text.size)
            continue;
        bool sound = gitconfig_parse(&arena, text.bytes, text.size, &again);
        assert(sound && again.count == 1);
        assert(same(again.items->section, entry->section));
        assert(strcasecmp(again.items->name, entry->name) == 0);
        assert(both(again.items->subsection, entry->subsection));
        assert(both(again.items->value, entry->value));

        const char *path = entry->value ? entry->value : "";
        assert(pattern_matches(&arena, pattern_escape(&arena, path), path, false));

        shell_words words = {0};
        shell_split(&arena, path, (char *[]){"HOME=/home/a b", NULL}, &words);
        each (word, &words)
            assert(word->text[0]);
    }
    return 0;
}
