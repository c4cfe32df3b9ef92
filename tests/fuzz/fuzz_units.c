/* Whatever reads as a size, a time or a number of cpus is written so that it reads the same. */
#include <stdlib.h>

#include "spec/units.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct {
        bool (*parse)(const char *, uint64_t *, struct error *);
        const char *(*format)(struct arena *, uint64_t);
    } kinds[] = {{parse_size, format_size}, {parse_time, format_time}, {parse_cpus, format_cpus}};

    scoped_arena arena = {0};
    const char *text = arena_strndup(&arena, (const char *)data, size);
    for (size_t i = 0; i < COUNT(kinds); i++) {
        struct error error;
        uint64_t value, again;
        if (kinds[i].parse(text, &value, &error) &&
            (!kinds[i].parse(kinds[i].format(&arena, value), &again, &error) || again != value))
            abort();
    }
    return 0;
}
