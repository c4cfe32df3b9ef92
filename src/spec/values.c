/* How each kind of option reads its value into the invocation. */
#include <inttypes.h>
#include <limits.h>
#include <sys/sysinfo.h>

#include "base/minmax.h"
#include "base/path.h"
#include "base/text.h"
#include "spec/env_file.h"
#include "spec/options.h"
#include "spec/places.h"
#include "spec/profile.h"
#include "spec/typed.h"
#include "spec/units.h"

/* One use of an option. */
struct assignment {
    struct invocation *invocation;
    struct arena *arena;
    const struct option_entry *option;
    const char *value;
    struct origin origin;
    void *field; /* in the invocation */
    struct error *error;
};

static bool set_switch(const struct assignment *to)
{
    int index = find_choice("no|yes|false|true|off|on|0|1", to->value);
    if (index < 0)
        return fail(to->error, "'%s' is neither yes nor no", to->value);
    *(bool *)to->field = index % 2;
    return true;
}

/* The table lists an option's choices in the order of its enum. */
static bool set_choice(const struct assignment *to)
{
    int index = find_choice(to->option->value, to->value);
    if (index < 0)
        return fail(to->error, "'%s' is not one of %s", to->value, to->option->value);
    memcpy(to->field, &index, sizeof index);
    return true;
}

static bool parse_count(const char *text, uint64_t *count, struct error *error)
{
    return text_to_number(text, UINT64_MAX, count) ||
           fail(error, "'%s' is not a whole number", text);
}

/* Stores a limit, or says what was probably meant. */
static bool set_limit(const struct assignment *to,
                      bool (*parse)(const char *, uint64_t *, struct error *),
                      const char *(*format)(struct arena *, uint64_t))
{
    const struct option_entry *option = to->option;
    const char *text = to->value;
    uint64_t value = option->unlimited;
    if (find_choice("none|unlimited", text) >= 0) {
        *(uint64_t *)to->field = value;
        return true;
    }
    if (!parse(text, &value, to->error))
        return false;
    if (value == 0 && option->minimum)
        return fail(to->error, "0 would allow nothing; write 'none' for no limit");
    if (value < option->minimum && parse == parse_size && !text[strspn(text, "0123456789.")]) {
        const char *likely = value <= 8 ? "G" : value < 64 * KIB ? "M" : "K";
        return fail(to->error, "'%s' means %s bytes, which is too little; did you mean %s%s?", text,
                    text, text, likely);
    }
    if (value < option->minimum)
        return fail(to->error, "'%s' is less than the least, %s", text,
                    format(to->arena, option->minimum));
    if (option->maximum && value > option->maximum)
        return fail(to->error, "'%s' is more than the most, %s", text,
                    format(to->arena, option->maximum));
    *(uint64_t *)to->field = value;
    return true;
}

static bool set_memory(const struct assignment *to)
{
    if (find_choice("auto", to->value) < 0)
        return set_limit(to, parse_size, format_size);
    struct sysinfo machine;
    if (sysinfo(&machine) < 0)
        return fail_errno(to->error, "find the size of this machine's memory");
    uint64_t half = (uint64_t)machine.totalram * machine.mem_unit / 2 / MIB * MIB;
    *(uint64_t *)to->field = MIN(4 * GIB, MAX(half, to->option->minimum));
    return true;
}

static bool set_disk(const struct assignment *to)
{
    *(uint64_t *)to->field = 0;
    return find_choice("auto", to->value) == 0 || set_limit(to, parse_size, format_size);
}

static bool set_user(const struct assignment *to)
{
    uint64_t *user = to->field;
    if (!text_to_number(to->value, to->option->maximum, user))
        return fail(to->error, "'%s' is not a uid from 0 to %" PRIu64, to->value,
                    to->option->maximum);
    to->invocation->spec.pretends_root = *user == 0;
    return true;
}

static bool read_path(const struct assignment *to, const char *text, const char **path)
{
    *path = expand_tilde(to->arena, to->invocation->env, text);
    if (!**path)
        return fail(to->error, "the path is empty");
    /* A pattern is left as it is: the search for it knows where the project is. */
    if (to->origin.kind == ORIGIN_PROJECT && to->option->access != ACCESS_HIDE)
        *path = path_join(to->arena, to->invocation->spec.project, *path);
    return strlen(*path) < PATH_MAX ||
           fail(to->error, "a path can have at most %d bytes", PATH_MAX - 1);
}

/* Clients name a socket by a URL, as in DOCKER_HOST. */
static const char *without_scheme(const struct path_rule *rule, const char *text)
{
    bool is_url = rule->access == ACCESS_SOCKET && starts_with(text, "unix:///");
    return is_url ? text + strlen("unix://") : text;
}

/* PATH[:DEST]. A DEST is absolute, so any other colon is part of the path. */
static bool read_path_rule(const struct assignment *to, struct path_rule *rule)
{
    *rule = (struct path_rule){
        .access = to->option->access, .origin = to->origin, .is_optional = to->option->is_optional};
    char *path = arena_strdup(to->arena, without_scheme(rule, to->value)), *colon = NULL;
    if (rule->access != ACCESS_TMPFS && rule->access != ACCESS_HIDE)
        for (char *at = path; (at = strchr(at, ':')); at++)
            if (at[1] == '/' || same(at + 1, "~") || starts_with(at + 1, "~/"))
                colon = at;
    if (colon) {
        *colon = '\0';
        /* As part of DEST, Docker's :ro would leave the path writable. */
        const char *mode = strrchr(colon + 1, ':');
        if (mode && is_one_of(mode, ":ro :rw :z :Z :ro,* :rw,* :z,* :Z,*"))
            return fail(to->error,
                        "leave out Docker's %s; --ro and --rw say whether a path can be "
                        "written to",
                        mode);
        if (!read_path(to, colon + 1, &rule->dest))
            return false;
        rule->dest = path_clean(to->arena, rule->dest);
    }
    /* An agent's socket is another in each login, so a profile can only name its variable. */
    bool is_variable = rule->access == ACCESS_SOCKET && path[0] == '$';
    const char *value = is_variable ? env_get(to->invocation->env, path + 1) : path;
    if (is_variable && (!value || !*value))
        return rule->is_optional || fail(to->error, "%s is not set", path + 1);
    return read_path(to, arena_strdup(to->arena, without_scheme(rule, value)), &rule->path);
}

static bool add_path_rule(const struct assignment *to)
{
    struct path_rule rule;
    if (!read_path_rule(to, &rule))
        return false;
    if (rule.path)
        *list_push(to->arena, &to->invocation->spec.paths) = rule;
    return true;
}

static bool set_workspace(const struct assignment *to)
{
    struct spec *spec = &to->invocation->spec;
    /* Until the image is found, a folder of it is no workspace. */
    spec->image_workspace =
        starts_with(to->value, ":/") ? path_clean(to->arena, to->value + 1) : NULL;
    spec->no_workspace = same(to->value, "none") || spec->image_workspace;
    spec->workspace = (struct path_rule){.origin = to->origin};
    return spec->no_workspace || read_path_rule(to, &spec->workspace);
}

static bool set_image(const struct assignment *to)
{
    const char **name = &to->invocation->spec.image_name;
    *name = same(to->value, "none") ? NULL : to->value;
    return !image_is_folder(to->value) || read_path(to, to->value, name);
}

static bool add_text(const struct assignment *to)
{
    *list_push(to->arena, (rule_list *)to->field) = (struct rule){to->value, to->origin};
    return true;
}

static bool add_variable(const struct assignment *to)
{
    size_t size = strcspn(to->value, "=");
    bool is_name = size && strcspn(to->value, ",\n") >= size;
    for (size_t i = 0; i < size; i++)
        is_name &= !space_length(to->value + i);
    if (!is_name)
        return fail(to->error, "'%.*s' is not the name of a variable", (int)size, to->value);
    return add_text(to);
}

static bool add_env_file(const struct assignment *to)
{
    struct path_rule rule = {.origin = to->origin, .is_optional = to->option->is_optional};
    return read_path(to, to->value, &rule.path) &&
           env_file_read(to->invocation, to->arena, rule, to->error);
}

static bool add_to_path(const struct assignment *to)
{
    struct rule *rule = list_push(to->arena, &to->invocation->spec.search_path);
    rule->origin = to->origin;
    if (strchr(to->value, ':'))
        return fail(to->error, "'%s' has a colon; name one folder at a time", to->value);
    return read_path(to, to->value, &rule->text);
}

static bool read_port(const char *text, uint16_t *port, struct error *error)
{
    uint64_t number;
    if (!text_to_number(text, UINT16_MAX, &number) || number == 0)
        return fail(error, "'%s' is not a port from 1 to 65535", text);
    *port = (uint16_t)number;
    return true;
}

/* Of two parts, the first is a sandbox's name unless it is a number. */
static bool add_port(const struct assignment *to, bool is_reach)
{
    port_list *ports = to->field;
    if (ports->count == to->option->maximum)
        return fail(to->error, "at most %" PRIu64 " ports can be given", to->option->maximum);
    struct port_rule *rule = list_push(to->arena, ports);
    *rule = (struct port_rule){.origin = to->origin};
    char *inside = arena_strdup(to->arena, to->value), *host = strsep(&inside, ":");
    if (is_reach && inside && (host[strspn(host, "0123456789")] || strchr(inside, ':'))) {
        rule->sandbox = host;
        host = strsep(&inside, ":");
    }
    bool is_picked = !is_reach && inside && same(host, "0");
    return (is_picked || read_port(host, &rule->host, to->error)) &&
           read_port(inside ?: host, &rule->inside, to->error);
}

static bool add_syscalls(const struct assignment *to, bool allow)
{
    string_list names = text_split(to->arena, to->value, ", \t");
    each (name, &names)
        *list_push(to->arena, &to->invocation->spec.syscalls) =
            (struct syscall_rule){*name, to->origin, allow};
    return names.count || fail(to->error, "no system call is named");
}

static bool assign(const struct assignment *to)
{
    /* clang-format off */
    switch (to->option->kind) {
    case SET_SWITCH:    return set_switch(to);
    case SET_CHOICE:    return set_choice(to);
    case SET_PATH:      return read_path(to, to->value, to->field);
    case SET_COUNT:     return set_limit(to, parse_count, format_count);
    case SET_SIZE:      return set_limit(to, parse_size, format_size);
    case SET_TIME:      return set_limit(to, parse_time, format_time);
    case SET_CPUS:      return set_limit(to, parse_cpus, format_cpus);
    case SET_MEMORY:    return set_memory(to);
    case SET_DISK:      return set_disk(to);
    case SET_USER:      return set_user(to);
    case SET_WORKSPACE: return set_workspace(to);
    case SET_IMAGE:     return set_image(to);
    case ADD_PROFILE:   return profile_apply(to->invocation, to->arena, to->value, to->error);
    case ADD_PATH_RULE: return add_path_rule(to);
    case ADD_TEXT:      return add_text(to);
    case ADD_VARIABLE:  return add_variable(to);
    case ADD_REACH:     return add_port(to, true);
    case ADD_PUBLISH:   return add_port(to, false);
    case ADD_ENV_FILE:  return add_env_file(to);
    case ADD_TO_PATH:   return add_to_path(to);
    case ALLOW_SYSCALL: return add_syscalls(to, true);
    case DENY_SYSCALL:  return add_syscalls(to, false);
    case SET_TEXT:      break;
    }
    /* clang-format on */
    *(const char **)to->field = to->value;
    return true;
}

/* The two exclude each other, so a flag for one overrides a profile's line for the other. */
static void settle_draft(struct spec *spec)
{
    enum origin_kind draft = spec_origin(spec, "draft").kind;
    enum origin_kind discard = spec_origin(spec, "discard").kind;
    if (draft == ORIGIN_FLAG && discard != ORIGIN_FLAG)
        spec->discard = false;
    if (discard == ORIGIN_FLAG && draft != ORIGIN_FLAG)
        spec->draft = NULL;
}

bool option_set(struct invocation *invocation, struct arena *arena, const char *name,
                const char *value, struct origin origin, struct error *error)
{
    struct spec *spec = &invocation->spec;
    const struct option_entry *option = option_find(name);
    if (!option)
        return fail(error, "there is no such option");

    origin.position = spec->settings.count;
    /* Copied, because init wipes the arguments that hutch was started with. */
    value = arena_strdup(arena, value);
    struct assignment to = {
        invocation, arena, option, value, origin, (char *)invocation + option->field, error};
    if (spec->settings.count == MAX_SETTINGS) {
        /* These say how this very failure is to be reported. */
        if (is_one_of(name, "json result log"))
            assign(&to);
        return fail(error, "at most %d options can be given", MAX_SETTINGS);
    }
    *list_push(arena, &spec->settings) = (struct setting){option->name, value, origin};
    if (!assign(&to))
        return false;
    if (origin.kind == ORIGIN_FLAG && spec->draft && spec->discard)
        settle_draft(spec);
    return true;
}
