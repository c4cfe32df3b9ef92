/* Any command line either parses, or gives an error that can be shown. NUL separates the words. */
#include <stdlib.h>

#include "base/text.h"
#include "spec/flags.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (memchr(data, '/', size) && memchr(data, 'p', size))
        return 0; /* -p could name any file on this machine */

    scoped_arena arena = {0};
    char *text = arena_strndup(&arena, (const char *)data, size);
    LIST(char *) words = {0};
    for (char *word = text; word < text + size; word += strlen(word) + 1)
        *list_push(&arena, &words) = word;
    *list_push(&arena, &words) = NULL;

    struct invocation given = {0};
    struct error error = {0};
    if (!flags_parse(&given, &arena, size % 2 ? FOR_RUN : FOR_DRAFT, NULL, words.items, &error) &&
        (!error.text[0] || strpbrk(text_escape(&arena, error.text), "\n\x1b")))
        abort();
    return 0;
}
