#include "planner/network/tokens.h"

#include "base/companion.h"
#include "base/text.h"
#include "planner/network/keys.h"
#include "proxy/keys/grant.h"
#include "proxy/policy.h"

static void note_left_out(struct mirrors *mirrors, const struct endpoint *endpoint,
                          const char *origin, const char *why)
{
    *list_push(mirrors->arena, &mirrors->planner->plan->notes) =
        arena_printf(mirrors->arena, "The index %s from %s is used without its credentials: %s.",
                     endpoint->host, origin, why);
}

static bool can_lend(struct mirrors *mirrors, const struct endpoint *endpoint, const char *origin)
{
    struct error error;
    const char *why = NULL;
    if (mirrors->planner->spec->net == NET_HOST)
        why = "with --net host there is no proxy to hold them";
    each (plain, &mirrors->plain)
        if (is_server_of(plain, endpoint) && !host_is_loopback(plain->host))
            why = "they are sent only with https";
    if (!why && !companion_find(mirrors->arena, "tls", "libssl-dev", &error))
        why = error.text;
    if (why)
        note_left_out(mirrors, endpoint, origin, why);
    return !why;
}

static bool holds(struct span whole, struct span part)
{
    return (uintptr_t)part.bytes - (uintptr_t)whole.bytes < whole.size;
}

/* The plan has only the place of a token, which lies in a file of settings or in a variable. */
static struct key_plan key_at(struct mirrors *mirrors, struct span token, const char *origin)
{
    const struct keys_plan *keys = mirrors->network->keys;
    struct key_plan key = {
        arena_printf(mirrors->arena, "HUTCH_TOKEN_%zu", keys ? keys->keys.count + 1 : 1),
        origin,
        .is_token = true,
        .size = token.size,
    };
    each (file, &mirrors->config->files) {
        if (holds(file->text, token)) {
            key.source = KEY_FROM_FILE;
            key.from = file->path;
            key.offset = (size_t)(token.bytes - file->text.bytes);
            key.stamp = file->stamp;
        }
    }
    for (char *const *entry = mirrors->planner->plan->caller.env; *entry; entry++) {
        if (holds(span_of(*entry), token)) {
            key.from = arena_strndup(mirrors->arena, *entry, strcspn(*entry, "="));
            key.offset = (size_t)(token.bytes - *entry) - strlen(key.from) - strlen("=");
        }
    }
    return key;
}

/*
 * On a forge the same token reads source code too, so it is kept to the index's own path. pip's
 * files lie beside its pages; those of devpi and Azure lie anywhere on their hosts.
 */
static const char *fetched_below(struct arena *arena, struct span path)
{
    struct span plain = span_take_until(&path, "?#,*");
    while (path.size && *path.bytes != '?' && plain.size && plain.bytes[plain.size - 1] != '/')
        plain.size--;
    while (plain.size && plain.bytes[plain.size - 1] == '/')
        plain.size--;
    char *prefix = arena_strndup(arena, plain.bytes, plain.size);
    if (ends_with(prefix, "/+simple") || strstr(prefix, "/_packaging/") || !path_is_direct(plain))
        return "";
    if (ends_with(prefix, "/simple") || ends_with(prefix, ".html"))
        *strrchr(prefix, '/') = '\0';
    return prefix;
}

static struct key_plan *lend(struct mirrors *mirrors, const struct key_plan *key,
                             const struct endpoint *endpoint, struct span path, bool is_npm)
{
    struct arena *arena = mirrors->arena;
    struct grant fetch = {key->name, *endpoint, fetched_below(arena, path),
                          text_split(arena, "GET", " "), key->origin};
    /* An install asks for advisories, which takes a POST and changes nothing. */
    struct grant audit = {key->name, *endpoint,
                          arena_printf(arena, "%s/-/npm/v1/security", fetch.path),
                          text_split(arena, "POST", " "), key->origin};
    struct key_plan *added = add_grant(mirrors->planner, mirrors->network, key, &fetch);
    return added && is_npm ? add_grant(mirrors->planner, mirrors->network, key, &audit) : added;
}

static struct span netrc_value(const struct config *config, const char *host, const char *key,
                               const char **file)
{
    each (entry, &config->entries) {
        if (span_is(entry->section, host) && span_is(entry->key, key)) {
            *file = entry->file;
            return entry->value;
        }
    }
    return span_of("");
}

static const char *user_in_url(struct arena *arena, struct span name)
{
    struct buffer out = {.arena = arena};
    for (size_t i = 0; i < name.size; i++)
        buffer_printf(&out, isalnum((unsigned char)name.bytes[i]) ? "%c" : "%%%02X",
                      (unsigned char)name.bytes[i]);
    buffer_add_text(&out, ":");
    return buffer_text(&out);
}

const char *lend_to_index(struct mirrors *mirrors, const struct url *url,
                          const struct endpoint *endpoint, bool by_name, const char *origin)
{
    if (span_is(url->scheme, "http"))
        *list_push(mirrors->arena, &mirrors->plain) = *endpoint;
    if (memchr(url->path.bytes, '?', url->path.size))
        note_left_out(mirrors, endpoint, origin, "the query of its URL stays outside");

    /* The user's name is a part of the key, since some indexes take their token there. */
    struct span token = url->credentials;
    token.size -= token.size && token.bytes[token.size - 1] == ':';
    const char *user = "";
    const char *netrc = NULL;
    struct span login = netrc_value(mirrors->config, endpoint->host, "login", &netrc);
    struct span password = netrc_value(mirrors->config, endpoint->host, "password", &netrc);
    if (mirrors->uses_netrc && password.size && (!token.size || span_same(token, login))) {
        token = password;
        user = user_in_url(mirrors->arena, login);
        origin = netrc;
    }
    if (!token.size || !can_lend(mirrors, endpoint, origin))
        return "";

    struct key_plan found = key_at(mirrors, token, origin);
    found.encoding = *user ? KEY_AS_IT_IS : KEY_IN_URL;
    const struct key_plan *key = lend(mirrors, &found, endpoint, url->path, !mirrors->uses_netrc);
    if (!key)
        return NULL;
    return by_name ? arena_printf(mirrors->arena, "${%s}@", key->name)
                   : arena_printf(mirrors->arena, "%s%s@", user, key->marker);
}

/* NAME, of ${NAME} or ${NAME?}; or NULL. */
static const char *variable_in(struct arena *arena, struct span value)
{
    bool opens = span_skip(&value, "${");
    struct span name = span_take_until(&value, "?}");
    span_skip(&value, "?");
    return opens && span_is(value, "}") && is_variable_name(name)
               ? arena_strndup(arena, name.bytes, name.size)
               : NULL;
}

static bool is_allowed(const struct mirrors *mirrors, struct endpoint *endpoint)
{
    each (plain, &mirrors->plain)
        if (!endpoint->port && plain->port == HTTP_PORT && same(plain->host, endpoint->host))
            endpoint->port = HTTP_PORT;
    endpoint->port = endpoint->port ?: HTTPS_PORT;
    return policy_match(mirrors->network, endpoint);
}

bool lend_npm_token(struct mirrors *mirrors, const struct config_entry *entry, struct buffer *npmrc)
{
    struct span place = entry->key;
    const char *colon = memrchr(place.bytes, ':', place.size);
    if (!colon || !span_visible(place) || !span_skip(&place, "//"))
        return true;
    struct span path = span_take(&place, (size_t)(colon - place.bytes)), setting = place;
    bool is_secret = span_is(setting, ":_authToken") || span_is(setting, ":_auth") ||
                     span_is(setting, ":_password");
    struct endpoint endpoint;
    struct error ignored;
    if (!endpoint_parse(&endpoint, span_take_until(&path, "/"), &ignored) ||
        !is_allowed(mirrors, &endpoint))
        return true;
    bool has_variable = memmem(entry->value.bytes, entry->value.size, "${", 2);
    if (span_is(setting, ":username") && !has_variable)
        buffer_printf(npmrc, "%.*s=\"%.*s\"\n", SPAN_ARGUMENTS(entry->key),
                      SPAN_ARGUMENTS(entry->value));
    if (!is_secret || !can_lend(mirrors, &endpoint, entry->file))
        return true;

    struct key_plan key = key_at(mirrors, entry->value, entry->file);
    if (has_variable) {
        key = (struct key_plan){variable_in(mirrors->arena, entry->value), entry->file};
        if (key.name && !locate_key(mirrors->planner, &key))
            return false;
        if (!key.from) {
            note_left_out(mirrors, &endpoint, entry->file,
                          key.name ? arena_printf(mirrors->arena, "%s is not set", key.name)
                                   : "a token is either written out or one whole ${NAME}");
            return true;
        }
    }
    key.is_token = true;
    key.encoding = span_is(setting, ":_authToken") ? KEY_AS_IT_IS : KEY_IN_BASE64;
    buffer_printf(npmrc, "%.*s=${%s}\n", SPAN_ARGUMENTS(entry->key), key.name);
    return lend(mirrors, &key, &endpoint, path, true);
}

bool lend_variable(struct mirrors *mirrors, const char *name, const char *text)
{
    struct url url = url_split(span_of(text));
    struct key_plan key = {name, name};
    struct endpoint endpoint;
    struct error ignored;
    if (!locate_key(mirrors->planner, &key))
        return false;
    key.is_token = true;
    return !key.from || !endpoint_parse(&endpoint, url.authority, &ignored) ||
           !is_allowed(mirrors, &endpoint) || !can_lend(mirrors, &endpoint, name) ||
           lend(mirrors, &key, &endpoint, url.path, !mirrors->uses_netrc);
}

bool lend_uv_login(struct mirrors *mirrors, struct span index, const char *url)
{
    struct plan *plan = mirrors->planner->plan;
    char *stem = arena_printf(mirrors->arena, "UV_INDEX_%.*s", SPAN_ARGUMENTS(index));
    for (char *letter = stem; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) ? (char)toupper(*letter) : '_';
    const char *password = arena_printf(mirrors->arena, "%s_PASSWORD", stem),
               *user = arena_printf(mirrors->arena, "%s_USERNAME", stem);
    /* Some indexes take their token as the user's name, with no password or a fixed one. */
    const char *name = env_get(plan->caller.env, user);
    bool is_token = name && (!*(env_get(plan->caller.env, password) ?: "") ||
                             (looks_like_key(span_of(name)) && !strchr(name, '@')));
    if (name && !is_token)
        plan_setenv(plan, mirrors->arena, user, name, user);
    return (!is_token || lend_variable(mirrors, user, url)) &&
           lend_variable(mirrors, password, url);
}
