#include "bwrap/settings.h"

#include <cap-ng.h>
#include <strings.h>

#include "base/text.h"
#include "bwrap/descriptors.h"

static void *field_of(const struct use *use)
{
    return (char *)use->line + use->flag->value;
}

bool flag_turn_on(const struct use *use, struct error *error)
{
    (void)error;
    *(bool *)field_of(use) = true;
    return true;
}

bool flag_word(const struct use *use, struct error *error)
{
    (void)error;
    *(const char **)field_of(use) = use->words[0];
    return true;
}

bool flag_action(const struct use *use, struct error *error)
{
    (void)error;
    use->line->action = use->flag->value;
    return true;
}

bool flag_argv0(const struct use *use, struct error *error)
{
    if (use->line->argv0)
        return fail(error, "--argv0 used multiple times");
    use->line->argv0 = use->words[0];
    return true;
}

bool flag_unshare_one(const struct use *use, struct error *error)
{
    (void)error;
    use->line->unshared |= (int)use->flag->value;
    return true;
}

bool flag_unshare_all(const struct use *use, struct error *error)
{
    (void)error;
    use->line->unshared |= UNSHARE_ALL;
    use->line->tries_user_namespace = true;
    return true;
}

bool flag_share_network(const struct use *use, struct error *error)
{
    (void)error;
    use->line->unshared &= ~CLONE_NEWNET;
    return true;
}

bool flag_id(const struct use *use, struct error *error)
{
    uint64_t number;
    if (!text_to_number(use->words[0], UINT32_MAX - 1, &number))
        return fail(error, "Invalid %s: %s", use->flag->name + strlen("--"), use->words[0]);
    *(id_t *)field_of(use) = (id_t)number;
    return true;
}

bool flag_clear_variables(const struct use *use, struct error *error)
{
    (void)error;
    use->line->plan.env.count = 0;
    return true;
}

static bool check_name(const struct use *use, struct error *error)
{
    const char *name = use->words[0];
    return (name[0] && !strchr(name, '=')) ||
           fail(error, "%s failed: '%s' is not a name", use->flag->name + strlen("--"), name);
}

bool flag_variable(const struct use *use, struct error *error)
{
    if (!check_name(use, error))
        return false;
    plan_setenv(&use->line->plan, use->line->arena, use->words[0], use->words[1], NULL);
    return true;
}

bool flag_unset_variable(const struct use *use, struct error *error)
{
    struct plan *plan = &use->line->plan;
    size_t kept = 0;
    each (variable, &plan->env)
        if (!same(variable->name, use->words[0]))
            plan->env.items[kept++] = *variable;
    plan->env.count = kept;
    return check_name(use, error);
}

static bool push_filter(const struct use *use, struct error *error)
{
    struct line *line = use->line;
    size_t size;
    const char *data = descriptor_read(line->arena, use->words[0], "seccomp data", &size, error);
    if (!data)
        return false;
    size_t count = size / sizeof(struct sock_filter);
    if (size % sizeof(struct sock_filter))
        return fail(error, "Invalid seccomp data, must be multiple of 8");
    if (count > BPF_MAXINSNS)
        return fail(error, "Invalid seccomp data, must have at most %d instructions", BPF_MAXINSNS);

    *list_push(line->arena, &line->plan.extra_filters) = (struct sock_fprog){
        .len = (unsigned short)count,
        .filter = memcpy(arena_alloc(line->arena, size + 1), data, size),
    };
    return true;
}

bool flag_only_filter(const struct use *use, struct error *error)
{
    struct line *line = use->line;
    if (!line->has_only_filter && line->plan.extra_filters.count)
        return fail(error, "--seccomp cannot be combined with --add-seccomp-fd");
    line->has_only_filter = true;
    line->plan.extra_filters.count = 0;
    return push_filter(use, error);
}

bool flag_more_filter(const struct use *use, struct error *error)
{
    if (use->line->has_only_filter)
        return fail(error, "--add-seccomp-fd cannot be combined with --seccomp");
    return push_filter(use, error);
}

bool flag_drop_capability(const struct use *use, struct error *error)
{
    const char *name = use->words[0];
    uint64_t number;
    if (strcasecmp(name, "ALL") == 0) {
        use->line->dropped_capabilities = UINT64_MAX;
        return true;
    }
    int bit = text_to_number(name, 63, &number)   ? (int)number
              : strncasecmp(name, "CAP_", 4) == 0 ? capng_name_to_capability(name + 4)
                                                  : -1;
    if (bit < 0)
        return fail(error, "unknown cap: %s", name);
    use->line->dropped_capabilities |= UINT64_C(1) << bit;
    return true;
}

bool flag_descriptor(const struct use *use, struct error *error)
{
    int *fd = field_of(use);
    const char *what = arena_printf(use->line->arena, "use %s %s", use->flag->name, use->words[0]);
    *fd = descriptor_claim(use->words[0], what, error);
    return *fd >= 0;
}
