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

static bool is_grant(const struct setting *setting)
{
    return is_one_of(setting->name, "credential credential-try");
}

/* It goes by the settings: a run may fail before it has a plan, and who joins has nothing else. */
static struct key_plan locate(struct arena *arena, const struct spec *spec, const char *grant)
{
    const char *name = arena_strndup(arena, grant, strcspn(grant, "=@"));
    struct key_plan key = {name, .source = KEY_FROM_VARIABLE, .from = name};
    each (setting, &spec->settings) {
        struct span rest = span_of(setting->value);
        if (!same(setting->name, "credential-from") || !span_skip(&rest, name))
            continue;
        if (span_skip(&rest, "=env:")) {
            key = (struct key_plan){name, .source = KEY_FROM_VARIABLE, .from = rest.bytes};
        } else if (span_skip(&rest, "=file:")) {
            const char *path = expand_tilde(arena, environ, rest.bytes);
            if (setting->origin.kind == ORIGIN_PROJECT)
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
        bool names_itself = memmem(name, strlen(name), key.bytes, key.size);
        buffer_printf(&masked, names_itself ? "(withheld)" : "(the key %s)", name);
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
    each (setting, &spec->settings) {
        if (!is_grant(setting))
            continue;
        scoped_arena arena = {0};
        scoped_value value;
        struct key_plan key = locate(&arena, spec, setting->value);
        if (read_key(&arena, key, &value))
            mask_all(json, key.name, value.span);
    }
    return json;
}

const char *mask_keys(struct arena *arena, const struct spec *spec, const char *text)
{
    if (!text)
        return NULL;
    json_t *json = mask_keys_in_json(spec, json_string_nocheck(text));
    const char *masked = json_string_value(json) ?: "";
    text = same(masked, text) ? text : arena_strdup(arena, masked);
    json_decref(json);
    return text;
}

void mask_keys_in_result(const struct spec *spec, struct result *result)
{
    result->message = mask_keys(result->arena, spec, result->message);
    each (note, &result->notes)
        *note = mask_keys(result->arena, spec, *note);
    each (blocked, &result->blocked) {
        blocked->detail = mask_keys(result->arena, spec, blocked->detail);
        blocked->allow_with = mask_keys(result->arena, spec, blocked->allow_with);
    }
}

bool has_key_from_command(const struct spec *spec)
{
    scoped_arena arena = {0};
    each (setting, &spec->settings)
        if (is_grant(setting) && locate(&arena, spec, setting->value).source == KEY_FROM_COMMAND)
            return true;
    return false;
}
