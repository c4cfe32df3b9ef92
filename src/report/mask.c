#include "report/mask.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "proxy/keys/value.h"
#include "spec/places.h"

/* Anything shorter would be found in ordinary words. */
enum { MIN_MASKED_SIZE = 8 };

/* The options are read here, and not the plan, because a run may fail before it has one. */
static struct key_plan locate(struct arena *arena, const struct spec *spec, const char *grant)
{
    const char *name = arena_strndup(arena, grant, strcspn(grant, "=@"));
    struct key_plan key = {name, .source = KEY_FROM_VARIABLE, .from = name};
    each (rule, &spec->credential_sources) {
        struct span rest = span_of(rule->text);
        if (!span_skip(&rest, name))
            continue;
        if (span_skip(&rest, "=env:")) {
            key = (struct key_plan){name, .source = KEY_FROM_VARIABLE, .from = rest.bytes};
        } else if (span_skip(&rest, "=file:")) {
            const char *path = expand_tilde(arena, environ, rest.bytes);
            if (rule->origin.kind == ORIGIN_PROJECT)
                path = path_join(arena, spec->project, path);
            key = (struct key_plan){name, .source = KEY_FROM_FILE, .from = path};
        } else if (span_skip(&rest, "=command:")) {
            key.source = KEY_FROM_COMMAND;
        }
    }
    return key;
}

static bool read_key(struct arena *arena, struct key_plan key, struct key_value *value)
{
    struct error ignored;
    struct stat status;
    bool is_there = key.source == KEY_FROM_FILE
                        ? (key.from = real_path(arena, key.from)) && stat(key.from, &status) == 0 &&
                              S_ISREG(status.st_mode)
                        : key.source == KEY_FROM_VARIABLE && env_get(environ, key.from);
    return is_there && key_value_read(value, &key, environ, -1, &ignored) &&
           value->span.size >= MIN_MASKED_SIZE;
}

static void mask_string(json_t *json, const char *name, struct span key)
{
    scoped_arena arena = {0};
    struct buffer masked = {.arena = &arena};
    const char *rest = json_string_value(json), *end = rest + json_string_length(json);
    for (const char *at; (at = memmem(rest, (size_t)(end - rest), key.bytes, key.size));) {
        buffer_add(&masked, rest, (size_t)(at - rest));
        buffer_printf(&masked, "(the key %s)", name);
        rest = at + key.size;
    }
    if (!masked.size)
        return;
    buffer_add(&masked, rest, (size_t)(end - rest));
    json_string_setn_nocheck(json, masked.bytes, masked.size);
}

static void mask_all(json_t *json, const char *name, struct span key)
{
    if (json_is_string(json))
        mask_string(json, name, key);
    for (size_t i = 0; i < json_array_size(json); i++)
        mask_all(json_array_get(json, i), name, key);
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at))
        mask_all(json_object_iter_value(at), name, key);
}

json_t *mask_keys_in_json(const struct spec *spec, json_t *json)
{
    const rule_list *lists[] = {&spec->credentials, &spec->optional_credentials};
    for (size_t i = 0; i < COUNT(lists); i++)
        each (rule, lists[i]) {
            scoped_arena arena = {0};
            scoped_value value;
            struct key_plan key = locate(&arena, spec, rule->text);
            if (read_key(&arena, key, &value))
                mask_all(json, key.name, value.span);
        }
    return json;
}

const char *mask_keys(struct arena *arena, const struct spec *spec, const char *text)
{
    json_t *json = mask_keys_in_json(spec, json_string_nocheck(text));
    text = arena_strdup(arena, json_string_value(json) ?: "");
    json_decref(json);
    return text;
}

bool has_key_from_command(const struct spec *spec)
{
    scoped_arena arena = {0};
    const rule_list *lists[] = {&spec->credentials, &spec->optional_credentials};
    for (size_t i = 0; i < COUNT(lists); i++)
        each (rule, lists[i])
            if (locate(&arena, spec, rule->text).source == KEY_FROM_COMMAND)
                return true;
    return false;
}
