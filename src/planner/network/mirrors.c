/* --mirrors: the package indexes that the caller has configured. Their credentials stay outside. */
#include "base/stamp.h"
#include "base/text.h"
#include "planner/network/network.h"
#include "planner/network/tokens.h"
#include "spec/places.h"

#define NPMRC "/etc/hutch/npmrc"

static const char *copy(struct arena *arena, struct span span)
{
    return arena_strndup(arena, span.bytes, span.size);
}

/* The key of a variable is its name, and so ends in a NUL. */
static const char *origin_of(const struct config_entry *entry)
{
    return entry->file ? entry->file : entry->key.bytes;
}

/* The next word of a value, which in pip's files may have whole lines of comment within it. */
static struct span take_word(struct span *rest)
{
    for (;;) {
        *rest = span_trim(*rest);
        if (!span_skip(rest, "#") && !span_skip(rest, ";"))
            return span_take_until(rest, " \t\r\n");
        span_take_until(rest, "\n");
    }
}

static bool parse_index(const struct url *url, struct endpoint *endpoint)
{
    struct error ignored;
    bool secure = span_is(url->scheme, "https");
    if ((!secure && !span_is(url->scheme, "http")) || !span_visible(url->path) ||
        memmem(url->path.bytes, url->path.size, "${", 2) ||
        !endpoint_parse(endpoint, url->authority, &ignored))
        return false;
    if (!endpoint->port)
        endpoint->port = secure ? HTTPS_PORT : HTTP_PORT;
    /* In https://user:12/34@host the password has a slash, and "user" is no host. */
    return !memchr(url->path.bytes, '@', url->path.size) || strchr(endpoint->host, '.') ||
           host_is_loopback(endpoint->host);
}

/*
 * Allows the index and gives its URL for the inside, or NULL. To skip one that cannot be read
 * would send the names of private packages to the public registry.
 */
static const char *allow_index(struct mirrors *mirrors, struct span text, bool is_for_npmrc,
                               const char *origin)
{
    struct url url = url_split(text);
    if (span_is(url.scheme, "file") || text.bytes[0] == '/') {
        *list_push(mirrors->arena, &mirrors->planner->indexes) = (struct rule){
            copy(mirrors->arena, url.scheme.size ? url.path : text), own_origin(origin)};
        return copy(mirrors->arena, text);
    }

    struct host_rule rule = {.mirror = true, .origin = origin};
    if (!parse_index(&url, &rule.endpoint)) {
        fail(mirrors->planner->error,
             "%s: the address of a package index must be a plain http:// or https:// URL; mend it, "
             "or do without it by --mirrors=no",
             origin);
        return NULL;
    }
    *list_push(mirrors->arena, &mirrors->network->hosts) = rule;

    const char *user = lend_to_index(mirrors, &url, &rule.endpoint, is_for_npmrc, origin);
    struct span path = span_take_until(&url.path, "?#");
    return user ? arena_printf(mirrors->arena, "%.*s://%s%.*s%.*s", SPAN_ARGUMENTS(url.scheme),
                               user, SPAN_ARGUMENTS(url.authority), SPAN_ARGUMENTS(path))
                : NULL;
}

/* Of the NAME= that uv takes before an index's URL, or 0. */
static size_t name_size(struct span word)
{
    struct span name = span_take_until(&word, "=");
    return word.size > 1 && span_only(name, LETTERS DIGITS "-_.") ? name.size + 1 : 0;
}

/* Such a word goes inside as it is, so a login before a bare host must not pass for one. */
static bool is_relative(struct span word, const char *variable)
{
    if (url_split(word).scheme.size || *word.bytes == '/')
        return false;
    return ends_with(variable, "_FIND_LINKS") || span_skip(&word, "./") || span_skip(&word, "../");
}

/* Each of these passes one setting on as a variable. */

static bool pass_indexes(struct mirrors *mirrors, const struct config_entry *entry,
                         const char *variable)
{
    string_list urls = {0};
    for (struct span rest = entry->value, word; (word = take_word(&rest)).size;) {
        bool takes_name = is_one_of(variable, "UV_INDEX UV_DEFAULT_INDEX");
        struct span name = span_take(&word, takes_name ? name_size(word) : 0);
        if (*word.bytes == '~')
            word = span_of(expand_tilde(mirrors->arena, mirrors->planner->plan->caller.env,
                                        copy(mirrors->arena, word)));
        const char *url = is_relative(word, variable)
                              ? copy(mirrors->arena, word)
                              : allow_index(mirrors, word, false, origin_of(entry));
        if (!url ||
            (name.size && !lend_uv_login(mirrors, (struct span){name.bytes, name.size - 1}, url)))
            return false;
        *list_push(mirrors->arena, &urls) =
            arena_printf(mirrors->arena, "%.*s%s", SPAN_ARGUMENTS(name), url);
    }
    if (urls.count)
        plan_setenv(mirrors->planner->plan, mirrors->arena, variable,
                    text_join(mirrors->arena, &urls, " "), origin_of(entry));
    return true;
}

static bool pass_hosts(struct mirrors *mirrors, const struct config_entry *entry,
                       const char *variable)
{
    string_list hosts = {0};
    struct endpoint endpoint;
    struct error ignored;
    for (struct span rest = entry->value, word; (word = take_word(&rest)).size;)
        if (endpoint_parse(&endpoint, word, &ignored))
            *list_push(mirrors->arena, &hosts) = copy(mirrors->arena, word);
    plan_setenv(mirrors->planner->plan, mirrors->arena, variable,
                text_join(mirrors->arena, &hosts, " "), origin_of(entry));
    return true;
}

static bool pass_switch(struct mirrors *mirrors, const struct config_entry *entry,
                        const char *variable)
{
    if (entry->value.size && span_only(entry->value, LETTERS DIGITS))
        plan_setenv(mirrors->planner->plan, mirrors->arena, variable,
                    copy(mirrors->arena, entry->value), origin_of(entry));
    return true;
}

static bool pass_certificates(struct mirrors *mirrors, const struct config_entry *entry,
                              const char *variable)
{
    /* One that a variable names is for plan_certificates to pass on. */
    if (!entry->file || !entry->value.size)
        return true;
    const char *path = expand_tilde(mirrors->arena, mirrors->planner->plan->caller.env,
                                    copy(mirrors->arena, entry->value));
    return pass_bundle(mirrors->planner, variable, path, entry->file);
}

static const struct {
    const char *key, *variable;
    bool (*pass)(struct mirrors *mirrors, const struct config_entry *entry, const char *variable);
} pip_settings[] = {
    {"index-url", "PIP_INDEX_URL", pass_indexes},
    {"extra-index-url", "PIP_EXTRA_INDEX_URL", pass_indexes},
    {"find-links", "PIP_FIND_LINKS", pass_indexes},
    {"no-index", "PIP_NO_INDEX", pass_switch},
    {"trusted-host", "PIP_TRUSTED_HOST", pass_hosts},
    {"cert", "PIP_CERT", pass_certificates},
    {NULL, "UV_INDEX_URL", pass_indexes},
    {NULL, "UV_EXTRA_INDEX_URL", pass_indexes},
    {NULL, "UV_INDEX", pass_indexes},
    {NULL, "UV_DEFAULT_INDEX", pass_indexes},
};

static bool is_pip_key(struct span key, const char *wanted)
{
    char text[sizeof "extra-index-url"];
    if (!wanted || !span_copy(key, text, sizeof text))
        return false;
    for (char *joint; (joint = strchr(text, '_'));)
        *joint = '-';
    return strcasecmp(text, wanted) == 0;
}

/* A variable overrides [install], which overrides [global], whatever the order of the files. */
static const struct config_entry *find_pip(const struct config *config, const char *key,
                                           const char *variable)
{
    const struct config_entry *global = NULL, *install = NULL;
    each (entry, &config->entries) {
        if (!entry->file && span_is(entry->key, variable))
            return entry;
        if (is_pip_key(entry->key, key) && span_is(entry->section, "global"))
            global = entry;
        if (is_pip_key(entry->key, key) && span_is(entry->section, "install"))
            install = entry;
    }
    return install ? install : global;
}

static bool plan_pip(struct mirrors *mirrors)
{
    if (!config_read_pip(mirrors->planner, mirrors->config))
        return false;
    for (size_t i = 0; i < COUNT(pip_settings); i++) {
        const char *variable = pip_settings[i].variable;
        const struct config_entry *entry = find_pip(mirrors->config, pip_settings[i].key, variable);
        if (entry && !pip_settings[i].pass(mirrors, entry, variable))
            return false;
    }
    return true;
}

static struct span npm_key(const struct config_entry *entry)
{
    return entry->file ? entry->key : span_of("registry");
}

static bool is_overridden(const struct config *config, const struct config_entry *entry)
{
    struct span key = npm_key(entry);
    each (other, &config->entries)
        if (other > entry && !other->section.size && npm_key(other).size == key.size &&
            memcmp(npm_key(other).bytes, key.bytes, key.size) == 0)
            return true;
    return false;
}

/* "registry" or "@SCOPE:registry" */
static bool is_registry(struct span key)
{
    if (span_skip(&key, "@") &&
        !(span_only(span_take_until(&key, ":"), LETTERS DIGITS "-_.~") && span_skip(&key, ":")))
        return false;
    return span_is(key, "registry");
}

/* What came from a file goes into one, so that a project's own .npmrc still overrides it. */
static bool pass_npm(struct mirrors *mirrors, const struct config *config,
                     const struct config_entry *entry, struct buffer *npmrc)
{
    char *const *env = mirrors->planner->plan->caller.env;
    bool names_bundle = span_is(entry->key, "cafile") && !env_get(env, "npm_config_cafile") &&
                        !env_get(env, "NPM_CONFIG_CAFILE");
    if (!(names_bundle || is_registry(npm_key(entry))) || entry->section.size ||
        !entry->value.size || is_overridden(config, entry))
        return true;
    if (names_bundle)
        return pass_certificates(mirrors, entry, "npm_config_cafile");
    if (!entry->file)
        return pass_indexes(mirrors, entry, "npm_config_registry");

    const char *url = allow_index(mirrors, entry->value, true, entry->file);
    if (url)
        buffer_printf(npmrc, "%.*s=%s\n", SPAN_ARGUMENTS(entry->key), url);
    return url != NULL;
}

static bool starts_token(const struct config_entry *entry)
{
    return !entry->section.size && entry->value.size && entry->key.size && *entry->key.bytes == '/';
}

static bool plan_npm(struct mirrors *mirrors)
{
    const struct config *config = mirrors->config;
    struct buffer npmrc = {.arena = mirrors->arena};
    if (!config_read_npm(mirrors->planner, mirrors->config))
        return false;
    each (entry, &config->entries)
        if (!pass_npm(mirrors, config, entry, &npmrc))
            return false;
    /* Once all the registries are allowed. */
    each (entry, &config->entries)
        if (starts_token(entry) && !is_overridden(config, entry) &&
            !lend_npm_token(mirrors, entry, &npmrc))
            return false;

    if (npmrc.size) {
        struct origin origin = spec_origin(mirrors->planner->spec, "mirrors");
        add_file(mirrors->planner, NPMRC, buffer_text(&npmrc), origin);
        plan_setenv(mirrors->planner->plan, mirrors->arena, "npm_config_globalconfig", NPMRC,
                    origin.label);
    }
    return true;
}

/* Yarn 4 and corepack read none of npm's settings. */
static bool plan_yarn(struct mirrors *mirrors)
{
    static const char *const variables[][2] = {{"YARN_NPM_REGISTRY_SERVER", "YARN_NPM_AUTH_TOKEN"},
                                               {"COREPACK_NPM_REGISTRY", "COREPACK_NPM_TOKEN"}};
    for (size_t i = 0; i < COUNT(variables); i++) {
        const char *name = variables[i][0];
        const char *url = env_get(mirrors->planner->plan->caller.env, name) ?: "";
        struct config_entry entry = {.key = span_of(name), .value = span_of(url)};
        if (!pass_indexes(mirrors, &entry, name) || !lend_variable(mirrors, variables[i][1], url))
            return false;
    }
    return true;
}

/* GOPROXY has URLs, "direct" and "off", joined by commas or bars, which mean different things. */
static bool plan_go(struct mirrors *mirrors)
{
    struct buffer passed = {.arena = mirrors->arena};
    size_t first = mirrors->config->entries.count;
    if (!config_read_go(mirrors->planner, mirrors->config))
        return false;
    struct config_entry found = {.key = span_of("GOPROXY")};
    for (size_t i = first; i < mirrors->config->entries.count; i++)
        if (span_is(mirrors->config->entries.items[i].key, "GOPROXY"))
            found = mirrors->config->entries.items[i];
    const char *origin = origin_of(&found);
    for (struct span rest = found.value; rest.size;) {
        struct span word = span_trim(span_take_until(&rest, ",|"));
        /* Go takes a bare host for https. This is copied only if it has no password. */
        if (!url_split(word).scheme.size && !url_split(word).credentials.size &&
            memchr(word.bytes, '.', word.size))
            word = span_of(arena_printf(mirrors->arena, "https://%.*s", SPAN_ARGUMENTS(word)));
        const char *url = !word.size || span_is(word, "direct") || span_is(word, "off")
                              ? copy(mirrors->arena, word)
                              : allow_index(mirrors, word, false, origin);
        if (!url)
            return false;
        buffer_printf(&passed, "%s%s", url, copy(mirrors->arena, span_take(&rest, rest.size != 0)));
    }
    if (passed.size)
        plan_setenv(mirrors->planner->plan, mirrors->arena, "GOPROXY", passed.bytes, origin);
    return true;
}

/* Inside, uv or Yarn would ask the public registry for the names of private packages. */
static bool note_other_files(struct planner *planner)
{
    scoped_config config = {0};
    bool has_uv = false, has_yarn = plan_getenv(planner->plan, "YARN_NPM_REGISTRY_SERVER");
    each (variable, &planner->plan->env)
        has_uv |=
            is_one_of(variable->name, "UV_INDEX UV_INDEX_URL UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL");
    if (!config_skim_others(planner, &config))
        return false;
    each (entry, &config.entries) {
        bool is_yarn = ends_with(entry->file, ".yml"), *is_settled = is_yarn ? &has_yarn : &has_uv;
        const char *keys = is_yarn ? "npmRegistryServer" : "url index index-url extra-index-url";
        if (*is_settled || !is_one_of(copy(planner->arena, entry->key), keys))
            continue;
        *is_settled = true;
        *list_push(planner->arena, &planner->plan->notes) = arena_printf(
            planner->arena, "The package index in %s is not used inside. Set %s to it.",
            entry->file, is_yarn ? "YARN_NPM_REGISTRY_SERVER" : "UV_DEFAULT_INDEX or UV_INDEX");
    }
    return true;
}

bool plan_mirrors(struct planner *planner, struct network_plan *network)
{
    scoped_config others = {0}, npms = {0};
    planner->has_mirrors = true;
    struct mirrors mirrors = {planner, planner->arena, network, &others, .uses_netrc = true};
    if (!config_read_netrc(planner, &others) || !plan_pip(&mirrors) || !plan_go(&mirrors))
        return false;
    mirrors.config = &npms;
    mirrors.uses_netrc = false;
    return plan_npm(&mirrors) && plan_yarn(&mirrors);
}

/* After the user's mounts and variables. */
bool plan_missing_indexes(struct planner *planner)
{
    struct arena *arena = planner->arena;
    each (index, &planner->indexes) {
        const char *path = resolve_loosely(planner, index->text, NULL);
        if (may_exist(path) && !seen_at(planner, path))
            *list_push(arena, &planner->plan->notes) = arena_printf(
                arena, "The package index that %s names is not inside. Show it with --ro %s.",
                index->origin.label, text_quote(arena, index->text));
    }
    return !planner->has_mirrors || note_other_files(planner);
}
