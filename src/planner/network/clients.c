#include "planner/network/clients.h"

#include <errno.h>

#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"

enum { MAX_CONFIG_SIZE = 1 << 20 };

/* npm's values are quoted, or else end at a comment. */
static struct span npm_value(struct span value)
{
    if (span_skip(&value, "\""))
        return span_take_until(&value, "\"");
    if (span_skip(&value, "'"))
        return span_take_until(&value, "'");
    return span_trim(span_take_until(&value, ";#"));
}

static struct span netrc_word(struct span *rest)
{
    *rest = span_trim(*rest);
    bool is_quoted = span_skip(rest, "\"");
    struct span word = span_take_until(rest, is_quoted ? "\"" : " \t\r\n");
    span_take(rest, rest->size != 0);
    return word;
}

/* What "default" has is for no host in particular, so it is lent to none. */
static void parse_netrc(struct config *config, struct arena *arena, struct span text,
                        const char *file)
{
    for (struct span machine = span_of(""); text.size;) {
        /* Only here can a comment start, since a password may begin with '#'. */
        for (text = span_trim(text); span_skip(&text, "#"); text = span_trim(text))
            span_take_until(&text, "\n");
        struct span key = netrc_word(&text);
        if (span_is(key, "machine") || span_is(key, "default")) {
            machine = span_is(key, "machine") ? netrc_word(&text) : span_of("");
        } else if (span_is(key, "macdef")) {
            const char *end = memmem(text.bytes, text.size, "\n\n", 2);
            span_take(&text, end ? (size_t)(end - text.bytes) : text.size);
        } else {
            *list_push(arena, &config->entries) =
                (struct config_entry){machine, key, netrc_word(&text), file};
        }
    }
}

void config_parse(struct config *config, struct arena *arena, enum config_dialect dialect,
                  struct span text, const char *file)
{
    span_skip(&text, BYTE_ORDER_MARK);
    if (dialect == DIALECT_NETRC) {
        parse_netrc(config, arena, text, file);
        return;
    }
    struct span section = span_of("");
    struct config_entry *open = NULL; /* pip's values go on over lines that are indented further */
    size_t open_indent = 0;
    bool takes_colon = dialect == DIALECT_PIP || dialect == DIALECT_FLAT;
    while (text.size) {
        struct span whole = span_take_until(&text, "\n"), line = span_trim(whole);
        size_t indent = (size_t)(line.bytes - whole.bytes);
        span_skip(&text, "\n");
        if (!line.size || line.bytes[0] == '#' || line.bytes[0] == ';')
            continue;

        if (open && indent > open_indent) {
            open->value.size = (size_t)(line.bytes + line.size - open->value.bytes);
        } else if (span_skip(&line, "[")) {
            section = span_take_until(&line, "]");
            open = NULL;
        } else {
            struct span key = span_take_until(&line, takes_colon ? "=:" : "=");
            span_take(&line, line.size != 0);
            struct span value =
                dialect == DIALECT_NPM ? npm_value(span_trim(line)) : span_trim(line);
            struct config_entry *entry = list_push(arena, &config->entries);
            *entry = (struct config_entry){section, span_trim(key), value, file};
            open = dialect == DIALECT_PIP ? entry : NULL;
            open_indent = indent;
        }
    }
}

static bool read_config(struct planner *planner, struct config *config, enum config_dialect dialect,
                        const char *given)
{
    struct stat status;
    const char *path = resolve(planner, given, &status);
    int code = planner->error->code;
    if (!path)
        return code == ENOENT || code == ENOTDIR || code == EACCES;
    if (!S_ISREG(status.st_mode))
        return true;
    /* Otherwise one run could choose the hosts of the next. */
    if (is_tainted(planner, path)) {
        *list_push(planner->arena, &planner->plan->notes) =
            arena_printf(planner->arena,
                         "No mirror was taken from %s, because a sandbox can write to it.", path);
        return true;
    }

    struct stamp stamp;
    const char *text = read_stamped(planner->arena, path, MAX_CONFIG_SIZE, &stamp);
    if (!text)
        return errno == EACCES || fail_errno(planner->error, "read %s", path);
    *list_push(planner->arena, &config->files) =
        (struct config_file){{text, stamp.size}, path, stamp};
    config_parse(config, planner->arena, dialect, (struct span){text, stamp.size}, path);
    return true;
}

static const char *variable_or(const struct planner *planner, const char *name,
                               const char *fallback)
{
    const char *value = env_get(planner->plan->caller.env, name);
    return value && *value ? value : fallback;
}

static const char *own_config(const struct planner *planner, const char *name)
{
    const char *usual = path_join(planner->arena, planner->plan->caller.home, ".config");
    return path_join(planner->arena, variable_or(planner, "XDG_CONFIG_HOME", usual), name);
}

static void add_variable(struct planner *planner, struct config *config, const char *name)
{
    const char *value = variable_or(planner, name, NULL);
    if (value)
        *list_push(planner->arena, &config->entries) =
            (struct config_entry){span_of(""), span_of(name), span_of(value), NULL};
}

static string_list pip_files(struct planner *planner)
{
    struct arena *arena = planner->arena;
    const char *home = planner->plan->caller.home,
               *chosen = variable_or(planner, "PIP_CONFIG_FILE", NULL);
    string_list paths = {0};
    if (chosen && same(chosen, "/dev/null"))
        return paths;

    string_list shared =
        text_split(arena, variable_or(planner, "XDG_CONFIG_DIRS", "/etc/xdg"), ":");
    each (folder, &shared)
        *list_push(arena, &paths) = path_join(arena, *folder, "pip/pip.conf");
    *list_push(arena, &paths) = "/etc/pip.conf";

    struct stat status;
    if (chosen && stat(chosen, &status) == 0) {
        *list_push(arena, &paths) = chosen;
        return paths;
    }
    *list_push(arena, &paths) = path_join(arena, home, ".pip/pip.conf");
    *list_push(arena, &paths) = own_config(planner, "pip/pip.conf");
    return paths;
}

bool config_read_pip(struct planner *planner, struct config *config)
{
    static const char *const variables[] = {
        "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS",
        "PIP_NO_INDEX",  "PIP_TRUSTED_HOST",    "PIP_CERT",
        "UV_INDEX_URL",  "UV_EXTRA_INDEX_URL",  "UV_DEFAULT_INDEX",
        "UV_INDEX",
    };
    string_list paths = pip_files(planner);
    each (path, &paths)
        if (!read_config(planner, config, DIALECT_PIP, *path))
            return false;
    for (size_t i = 0; i < COUNT(variables); i++)
        add_variable(planner, config, variables[i]);
    return true;
}

static const char *npm_file(const struct planner *planner, const char *lower, const char *upper,
                            const char *fallback)
{
    return variable_or(planner, lower, variable_or(planner, upper, fallback));
}

bool config_read_npm(struct planner *planner, struct config *config)
{
    struct arena *arena = planner->arena;
    const char *global =
        npm_file(planner, "npm_config_globalconfig", "NPM_CONFIG_GLOBALCONFIG", NULL);
    string_list paths =
        global ? (string_list){&global, 1, 1}
               : text_split(arena, "/etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc", " ");
    *list_push(arena, &paths) = npm_file(planner, "npm_config_userconfig", "NPM_CONFIG_USERCONFIG",
                                         path_join(arena, planner->plan->caller.home, ".npmrc"));
    each (path, &paths)
        if (!read_config(planner, config, DIALECT_NPM, *path))
            return false;
    add_variable(planner, config, "NPM_CONFIG_REGISTRY");
    add_variable(planner, config, "npm_config_registry");
    return true;
}

bool config_read_go(struct planner *planner, struct config *config)
{
    const char *path = variable_or(planner, "GOENV", own_config(planner, "go/env"));
    if (!same(path, "off") && !read_config(planner, config, DIALECT_GO, path))
        return false;
    add_variable(planner, config, "GOPROXY");
    return true;
}

bool config_skim_others(struct planner *planner, struct config *config)
{
    struct arena *arena = planner->arena;
    return read_config(planner, config, DIALECT_FLAT, "/etc/uv/uv.toml") &&
           read_config(planner, config, DIALECT_FLAT, own_config(planner, "uv/uv.toml")) &&
           read_config(planner, config, DIALECT_FLAT,
                       path_join(arena, planner->plan->caller.home, ".yarnrc.yml"));
}

bool config_read_netrc(struct planner *planner, struct config *config)
{
    const char *usual = path_join(planner->arena, planner->plan->caller.home, ".netrc");
    return read_config(planner, config, DIALECT_NETRC, variable_or(planner, "NETRC", usual));
}

void config_drop(struct config *config)
{
    each (file, &config->files)
        explicit_bzero((char *)file->text.bytes, file->text.size);
}
