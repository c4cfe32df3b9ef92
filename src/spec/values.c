#include "spec/values.h"

#include <inttypes.h>
#include <limits.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

#include "base/path.h"
#include "base/text.h"
#include "spec/places.h"
#include "spec/profile.h"
#include "spec/units.h"

static void *field(const struct assignment *to)
{
    return (char *)to->invocation + to->option->field;
}

/* The place of the value among "a|b|c", or -1. */
static int find_choice(const struct assignment *to, const char *choices)
{
    size_t wanted = strlen(to->value);
    for (int index = 0; *choices; index++) {
        size_t size = strcspn(choices, "|");
        if (size == wanted && strncasecmp(choices, to->value, size) == 0)
            return index;
        choices += size + (choices[size] == '|');
    }
    return -1;
}

bool set_switch(const struct assignment *to, struct error *error)
{
    int index = find_choice(to, "no|yes|false|true|off|on|0|1");
    if (index < 0)
        return fail(error, "'%s' is neither yes nor no", to->value);
    *(bool *)field(to) = index % 2;
    return true;
}

/* The table lists an option's choices in the order of its enum. */
bool set_choice(const struct assignment *to, struct error *error)
{
    int index = find_choice(to, to->option->value);
    if (index < 0)
        return fail(error, "'%s' is not one of %s", to->value, to->option->value);
    memcpy(field(to), &index, sizeof index);
    return true;
}

bool set_text(const struct assignment *to, struct error *error)
{
    (void)error;
    *(const char **)field(to) = to->value;
    return true;
}

static bool check_path(const char *path, struct error *error)
{
    if (!*path)
        return fail(error, "the path is empty");
    if (strlen(path) >= PATH_MAX)
        return fail(error, "a path can have at most %d bytes", PATH_MAX - 1);
    return true;
}

bool set_path(const struct assignment *to, struct error *error)
{
    const char *path = expand_tilde(to->arena, to->invocation->env, to->value);
    *(const char **)field(to) = path;
    return check_path(path, error);
}

static bool is_none(const struct assignment *to)
{
    return find_choice(to, "none|unlimited") >= 0;
}

/* Stores a limit, or says what was probably meant. */
static bool set_limit(const struct assignment *to, uint64_t value,
                      const char *(*format)(struct arena *, uint64_t), struct error *error)
{
    const struct option_entry *option = to->option;
    if (value == 0)
        return fail(error, "0 would allow nothing; write 'none' for no limit");
    if (value < option->minimum)
        return fail(error, "'%s' is less than the least, %s", to->value,
                    format(to->arena, option->minimum));
    if (option->maximum && value > option->maximum)
        return fail(error, "'%s' is more than the most, %s", to->value,
                    format(to->arena, option->maximum));
    *(uint64_t *)field(to) = value;
    return true;
}

static bool lift_limit(const struct assignment *to)
{
    *(uint64_t *)field(to) = 0;
    return true;
}

static const char *format_count(struct arena *arena, uint64_t count)
{
    return arena_printf(arena, "%" PRIu64, count);
}

bool set_count(const struct assignment *to, struct error *error)
{
    uint64_t count;
    if (is_none(to))
        return lift_limit(to);
    if (!text_to_number(to->value, UINT64_MAX, &count))
        return fail(error, "'%s' is not a whole number", to->value);
    return set_limit(to, count, format_count, error);
}

bool set_size(const struct assignment *to, struct error *error)
{
    uint64_t bytes;
    if (is_none(to))
        return lift_limit(to);
    if (!parse_size(to->value, &bytes, error))
        return false;

    bool has_unit = to->value[strspn(to->value, "0123456789.")] != '\0';
    if (bytes && bytes < to->option->minimum && !has_unit) {
        const char *likely = bytes <= 8 ? "G" : bytes < 64 * KIB ? "M" : "K";
        return fail(error, "'%s' means %s bytes, which is too little; did you mean %s%s?",
                    to->value, to->value, to->value, likely);
    }
    return set_limit(to, bytes, format_size, error);
}

bool set_time(const struct assignment *to, struct error *error)
{
    uint64_t milliseconds;
    if (is_none(to))
        return lift_limit(to);
    return parse_time(to->value, &milliseconds, error) &&
           set_limit(to, milliseconds, format_time, error);
}

bool set_cpus(const struct assignment *to, struct error *error)
{
    uint64_t millicpus;
    if (is_none(to))
        return lift_limit(to);
    return parse_cpus(to->value, &millicpus, error) && set_limit(to, millicpus, format_cpus, error);
}

bool set_memory(const struct assignment *to, struct error *error)
{
    if (find_choice(to, "auto") < 0)
        return set_size(to, error);

    struct sysinfo machine;
    if (sysinfo(&machine) < 0)
        return fail_errno(error, "find the size of this machine's memory");
    uint64_t half = (uint64_t)machine.totalram * machine.mem_unit / 2 / MIB * MIB;
    return set_limit(to, MIN(4 * GIB, half), format_size, error);
}

bool set_max_output(const struct assignment *to, struct error *error)
{
    if (!is_none(to))
        return set_size(to, error);
    to->spec->max_output = UNLIMITED;
    return true;
}

bool set_user(const struct assignment *to, struct error *error)
{
    if (!text_to_number(to->value, to->option->maximum, &to->spec->user) || to->spec->user == 0)
        return fail(error, "'%s' is not a uid from 1 to %" PRIu64 "; it is never 0 inside",
                    to->value, to->option->maximum);
    return true;
}

/* PATH[:DEST]. A DEST is absolute, so any other colon is part of the path. */
static bool read_path_rule(const struct assignment *to, enum access access, struct path_rule *rule,
                           struct error *error)
{
    const char *colon = NULL;
    if (access == ACCESS_RO || access == ACCESS_RW)
        for (const char *at = to->value; (at = strchr(at, ':')); at++)
            if (at[1] == '/' || same(at + 1, "~") || starts_with(at + 1, "~/"))
                colon = at;

    size_t size = colon ? (size_t)(colon - to->value) : strlen(to->value);
    *rule = (struct path_rule){
        .access = access,
        .path =
            expand_tilde(to->arena, to->invocation->env, arena_strndup(to->arena, to->value, size)),
        .dest = colon
                    ? path_clean(to->arena, expand_tilde(to->arena, to->invocation->env, colon + 1))
                    : NULL,
        .origin = to->origin,
    };
    return check_path(rule->path, error) && (!rule->dest || check_path(rule->dest, error));
}

bool set_workspace(const struct assignment *to, struct error *error)
{
    to->spec->no_workspace = same(to->value, "none");
    to->spec->workspace = (struct path_rule){.origin = to->origin};
    return to->spec->no_workspace || read_path_rule(to, ACCESS_RW, &to->spec->workspace, error);
}

bool add_profile(const struct assignment *to, struct error *error)
{
    return profile_apply(to->invocation, to->arena, to->value, error);
}

bool add_path_rule(const struct assignment *to, struct error *error)
{
    struct path_rule *rule = list_push(to->arena, &to->spec->paths);
    return read_path_rule(to, (enum access)to->option->minimum, rule, error);
}

bool add_text(const struct assignment *to, struct error *error)
{
    (void)error;
    rule_list *rules = field(to);
    *list_push(to->arena, rules) = (struct rule){to->value, to->origin};
    return true;
}

bool add_variable(const struct assignment *to, struct error *error)
{
    size_t size = strcspn(to->value, "=");
    if (size == 0 || strcspn(to->value, " \t\n") < size)
        return fail(error, "'%.*s' is not the name of a variable", (int)size, to->value);
    return add_text(to, error);
}

static bool read_port(const char *text, uint16_t *port, struct error *error)
{
    uint64_t number;
    if (!text_to_number(text, UINT16_MAX, &number) || number == 0)
        return fail(error, "'%s' is not a port from 1 to 65535", text);
    *port = (uint16_t)number;
    return true;
}

static bool add_port(const struct assignment *to, const char *host, const char *inside,
                     struct error *error)
{
    port_list *ports = field(to);
    if (ports->count == to->option->maximum)
        return fail(error, "at most %" PRIu64 " ports can be given", to->option->maximum);
    struct port_rule *rule = list_push(to->arena, ports);
    rule->origin = to->origin;
    return read_port(host, &rule->host, error) && read_port(inside, &rule->inside, error);
}

bool add_publish(const struct assignment *to, struct error *error)
{
    char *inside = arena_strdup(to->arena, to->value), *host = strsep(&inside, ":");
    return add_port(to, host, inside ? inside : host, error);
}

bool add_reach(const struct assignment *to, struct error *error)
{
    return add_port(to, to->value, to->value, error);
}

static bool add_syscalls(const struct assignment *to, bool allow, struct error *error)
{
    string_list names = text_split(to->arena, to->value, ", \t");
    each (name, &names)
        *list_push(to->arena, &to->spec->syscalls) =
            (struct syscall_rule){*name, to->origin, allow};
    return names.count || fail(error, "no system call is named");
}

bool add_allowed_syscall(const struct assignment *to, struct error *error)
{
    return add_syscalls(to, true, error);
}

bool add_denied_syscall(const struct assignment *to, struct error *error)
{
    return add_syscalls(to, false, error);
}
