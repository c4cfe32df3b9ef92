/* A file of variables gives only assignments, or its error names where it went wrong. */
#include <stdlib.h>

#include "base/text.h"
#include "spec/env_file.h"
#include "spec/typed.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_arena arena = {0};
    struct error error;
    rule_list variables = {0};
    const char *text = typed_text(&arena, "fuzz", (const char *)data, size, &error);
    if (!(text && env_file_parse(&arena, "fuzz", text, &variables, &error)) &&
        !starts_with(error.text, "fuzz:"))
        abort();
    each (variable, &variables)
        if (variable->text[0] == '=' || !strchr(variable->text, '='))
            abort();
    return 0;
}
