#include "plan/keys.h"

#include "base/text.h"

const struct key_plan *key_held_in(const struct keys_plan *keys, const char *variable)
{
    const struct key_plan *reader = NULL;
    each (key, &keys->keys) {
        if (!key->is_token && same(key->name, variable))
            return key;
        if (!key->is_token && key->source == KEY_FROM_VARIABLE && !key->size &&
            same(key->from, variable))
            reader = key;
    }
    return reader;
}
