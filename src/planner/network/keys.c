#include "planner/network/keys.h"

#include <errno.h>

#include "base/companion.h"
#include "base/path.h"
#include "base/text.h"
#include "proxy/keys/grant.h"
#include "spec/places.h"

/* NAME=env:VARIABLE, NAME=file:PATH or NAME=command:TEXT */
static bool parse_source(struct planner *planner, const struct rule *rule, struct key_plan *key)
{
    static const char *const kinds[] = {[KEY_FROM_VARIABLE] = "=env:",
                                        [KEY_FROM_FILE] = "=file:",
                                        [KEY_FROM_COMMAND] = "=command:"};
    struct span rest = span_of(rule->text), name = span_take_until(&rest, "=");
    for (size_t kind = 0; is_variable_name(name) && kind < COUNT(kinds); kind++) {
        if (!span_skip(&rest, kinds[kind]))
            continue;
        *key = (struct key_plan){arena_strndup(planner->arena, name.bytes, name.size),
                                 rule->origin.label, (enum key_source)kind, rest.bytes};
        if (kind == KEY_FROM_VARIABLE ? is_variable_name(rest) : rest.size > 0)
            return true;
    }
    return fail(planner->error,
                "%s: write NAME=env:VARIABLE, NAME=file:PATH or NAME=command:TEXT, and never the "
                "key itself",
                rule->origin.label);
}

bool check_key_sources(struct planner *planner)
{
    each (rule, &planner->spec->credential_sources)
        if (!parse_source(planner, rule, &(struct key_plan){0}))
            return false;
    return true;
}

/* A link that an earlier run has planted could have any file of the user's sent to the host. */
static bool locate_file(struct planner *planner, struct key_plan *key, struct origin origin)
{
    struct stat status;
    const char *path = expand_tilde(planner->arena, planner->plan->caller.env, key->from);
    if (origin.kind == ORIGIN_PROJECT)
        path = path_join(planner->arena, planner->spec->project, path);
    if (!(key->from = resolve_strictly(planner, path, &status, NULL)))
        return fail_within(planner->error, "%s", origin.label) || planner->error->code == ENOENT;
    if (S_ISREG(status.st_mode) && status.st_nlink > 1 && is_tainted(planner, key->from))
        return fail(planner->error,
                    "%s: %s has a second hard link, by which it could be read inside", origin.label,
                    key->from);
    return S_ISREG(status.st_mode) ||
           fail(planner->error, "%s: %s is not a regular file; use %s=command:TEXT", origin.label,
                key->from, key->name);
}

/* The --credential-from that counts for this key, or NULL. */
static const struct rule *source_of(struct planner *planner, const char *name)
{
    const struct rule *last = NULL;
    const char *start = arena_printf(planner->arena, "%s=", name);
    each (rule, &planner->spec->credential_sources)
        if (starts_with(rule->text, start))
            last = rule;
    return last;
}

/* If there is none, the planner's error says why. */
bool locate_key(struct planner *planner, struct key_plan *key)
{
    const struct rule *source = source_of(planner, key->name);
    key->source = KEY_FROM_VARIABLE;
    key->from = key->name;
    if (source && parse_source(planner, source, key) && key->source == KEY_FROM_FILE)
        return locate_file(planner, key, source->origin);
    if (key->source == KEY_FROM_VARIABLE &&
        !*(env_get(planner->plan->caller.env, key->from) ?: "")) {
        if (looks_like_key(span_of(key->from)))
            fail(planner->error,
                 "%s: no variable has that name, which looks like a key; write the name without $",
                 key->origin);
        else
            fail(planner->error,
                 "%s: %s is not set; export it, or say where the key is with --credential-from",
                 key->origin, key->from);
        key->from = NULL;
    }
    return true;
}

static struct key_plan *find_key(const struct network_plan *network, const char *name)
{
    if (network->keys)
        each (key, &network->keys->keys)
            if (same(key->name, name))
                return key;
    return NULL;
}

struct key_plan *add_grant(struct planner *planner, struct network_plan *network,
                           const struct key_plan *key, const struct grant *grant)
{
    struct arena *arena = planner->arena;
    struct keys_plan *keys = network->keys = network->keys ?: arena_alloc(arena, sizeof *keys);
    struct key_plan *added = find_key(network, key->name);
    if (keys->grant_count++ == MAX_GRANTS || (!added && keys->keys.count == MAX_KEYS)) {
        fail(planner->error, "%s: at most %d keys can be given, in %d rules", grant->origin,
             MAX_KEYS, MAX_GRANTS);
        return NULL;
    }
    if (!keys->program &&
        !(keys->program = companion_find(arena, "tls", "libssl-dev", planner->error))) {
        fail_within(planner->error, "%s", grant->origin);
        return NULL;
    }
    if (!added) {
        *(added = list_push(arena, &keys->keys)) = *key;
        added->marker = arena_printf(arena, "(a stand-in for %s)", key->name);
        plan_setenv(planner->plan, arena, key->name, added->marker, grant->origin);
    }
    *list_push(arena, &added->grants) = *grant;

    struct host_rule rule = {grant->endpoint, .origin = grant->origin, .has_key = true};
    if (host_is_loopback(rule.endpoint.host))
        rule.endpoint.port = rule.endpoint.port ?: HTTPS_PORT;
    *list_push(arena, &network->hosts) = rule;
    return added;
}

bool add_credential(struct planner *planner, struct network_plan *network, const struct rule *rule,
                    bool is_optional)
{
    struct grant grant;
    if (!grant_parse(&grant, planner->arena, rule->text, planner->error))
        return fail_within(planner->error, "%s", rule->origin.label);
    grant.origin = rule->origin.label;

    struct key_plan key = {grant.name, grant.origin}, *known = find_key(network, grant.name);
    if (!known && !locate_key(planner, &key))
        return false;
    if (!known && !key.from)
        return is_optional;
    if (!(known = add_grant(planner, network, &key, &grant)))
        return false;
    known->is_token = false;
    return true;
}

/* A pattern such as -e 'OPENAI_*' has copied the key itself. */
static void replace_value(struct planner *planner, struct variable *variable,
                          const struct key_plan *key)
{
    const char *own = env_get(planner->plan->caller.env, variable->name);
    if (!own || !same(own, variable->value))
        *list_push(planner->arena, &planner->plan->notes) = arena_printf(
            planner->arena, "%s holds a stand-in for the key %s, and not its value from %s.",
            variable->name, key->name, variable->origin);
    else
        explicit_bzero((char *)variable->value, strlen(variable->value));
    *variable = (struct variable){variable->name, key->marker, key->origin};
}

/* ANTHROPIC_BASE_URL sends ANTHROPIC_API_KEY elsewhere, where --allow-host alone earns a 401. */
static void note_gateway(struct planner *planner, const struct keys_plan *keys,
                         const struct variable *variable)
{
    struct endpoint gateway;
    struct error ignored;
    const char *name = NULL;
    if (!ends_with(variable->name, "_BASE_URL") ||
        !endpoint_parse(&gateway, url_split(span_of(variable->value)).authority, &ignored))
        return;
    const char *stem = variable->name;
    stem += starts_with(stem, "GOOGLE_GEMINI_") ? strlen("GOOGLE_") : 0;
    each (key, &keys->keys) {
        if (!name && strncmp(key->name, stem, strlen(stem) - strlen("BASE_URL")) == 0)
            name = key->name;
        each (grant, &key->grants)
            if (is_server_of(&grant->endpoint, &gateway))
                return;
    }
    if (name && starts_with(variable->value, "https://"))
        *list_push(planner->arena, &planner->plan->notes) = arena_printf(
            planner->arena,
            "%s names %s, which would get only a stand-in for %s. Lend it the key with "
            "--credential %s@%s.",
            variable->name, gateway.host, name, name,
            endpoint_text(planner->arena, &gateway, HTTPS_PORT));
}

/* With a virtualenv activated, `python3` in a key's command would be the workspace's own. */
static const char *with_safe_path(struct planner *planner, const char *command)
{
    struct arena *arena = planner->arena;
    const char *path = env_get(planner->plan->caller.env, "PATH");
    string_list folders = text_split(arena, path ?: "", ":"), kept = {0};
    each (folder, &folders) {
        const char *real = **folder == '/' ? resolve_strictly(planner, *folder, NULL, NULL) : NULL;
        if (real && !is_tainted(planner, real))
            *list_push(arena, &kept) = *folder;
    }
    path = kept.count ? text_join(arena, &kept, ":") : "/usr/local/bin:/usr/bin:/bin";

    /* text_quote may write $'...', which not every /bin/sh reads. */
    struct buffer quoted = {.arena = arena};
    for (; *path; path++)
        buffer_add_text(&quoted, *path == '\'' ? "'\\''" : (char[]){*path, '\0'});
    return arena_printf(arena, "export PATH='%s'; %s", buffer_text(&quoted), command);
}

/* After the user's variables and mounts, any of which could bring a key inside. */
bool plan_key_guards(struct planner *planner)
{
    struct plan *plan = planner->plan;
    const struct keys_plan *keys = plan->network ? plan->network->keys : NULL;
    if (!keys)
        return true;
    each (variable, &plan->env) {
        const struct key_plan *key = key_held_in(keys, variable->name);
        if (key && !same(variable->value, key->marker))
            replace_value(planner, variable, key);
        note_gateway(planner, keys, variable);
    }
    each (key, &keys->keys) {
        if (key->source == KEY_FROM_COMMAND)
            key->from = with_safe_path(planner, key->from);
        if (key->source != KEY_FROM_FILE || key->size)
            continue;
        /* No hint offers to lift the user's own guard, as it would that of a secret's name. */
        struct origin origin = source_of(planner, key->name)->origin;
        view_list views = views_of(planner, key->from);
        each (view, &views) {
            if (view->mount->rule && same(view->mount->source, key->from))
                return fail(planner->error,
                            "%s would show %s, which holds the key %s; leave it out",
                            view->mount->origin.label, key->from, key->name);
            each (guard, &planner->guards)
                if (guard->kind == MOUNT_HIDE && same(guard->dest, view->dest))
                    guard->origin = origin;
        }
        if (guard_hide(planner, key->from, NULL, origin) && !list_has(&plan->hidden, key->from))
            *list_push(planner->arena, &plan->hidden) = key->from;
    }
    /* Or the command could add an authority of its own for the next run. */
    each (bundle, &keys->bundles)
        guard_freeze(planner, *bundle, own_origin("certificates for keys"));
    return true;
}
