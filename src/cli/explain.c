/* hutch explain: the plan, as rows of what would be built and who asked for it. */
#include <stdio.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "cli/commands.h"
#include "planner/planner.h"
#include "proxy/keys/grant.h"
#include "proxy/policy.h"
#include "report/mask.h"
#include "report/report.h"
#include "spec/units.h"
#include "supervise/box.h"

/* A section is printed as a table, and is an array of objects in the JSON. */
struct section {
    const char *key, *title;
    const char *columns[3]; /* each row also has an origin */
    LIST(struct row) rows;
};

struct row {
    const char *cells[3], *origin;
};

static void add_row(struct arena *arena, struct section *section, const char *first,
                    const char *second, const char *third, const char *origin)
{
    *list_push(arena, &section->rows) = (struct row){{first, second, third}, origin ?: "default"};
}

static const char *mount_kind(const struct mount *mount)
{
    static const char *const names[] = {
        [MOUNT_PROC] = "proc",      [MOUNT_OVERLAY] = "overlay",  [MOUNT_DATA] = "generated",
        [MOUNT_FILE] = "generated", [MOUNT_DIRECTORY] = "folder", [MOUNT_CHMOD] = "folder",
        [MOUNT_SYMLINK] = "link",   [MOUNT_SEAL] = "ro",          [MOUNT_FREEZE] = "ro",
        [MOUNT_THAW] = "rw",        [MOUNT_HIDE] = "hidden",      [MOUNT_PIN] = "pinned",
    };
    bool is_writable = mount->flags & MOUNT_WRITABLE;
    if (mount->flags & MOUNT_SOCKET)
        return "socket";
    if (mount->kind == MOUNT_BIND)
        return mount->flags & MOUNT_DEVICES ? "device" : is_writable ? "rw" : "ro";
    if (mount->kind == MOUNT_TMPFS)
        return is_writable ? "tmpfs" : "tmpfs-ro";
    return mount->kind == MOUNT_KERNEL ? mount->source : names[mount->kind];
}

static struct section list_mounts(struct arena *arena, const struct plan *plan)
{
    struct section section = {"mounts", "Mounts, in order", {"kind", "dest", "source"}};
    if (plan->image)
        add_row(arena, &section, "image", "/", plan->image->source, plan->image->origin.label);
    each (mount, &plan->mounts) {
        const char *source = mount->kind == MOUNT_KERNEL ? NULL : mount->source;
        if (mount->kind == MOUNT_TMPFS && mount->size)
            source = arena_printf(arena, "up to %s%s", format_size(arena, mount->size),
                                  mount->flags & MOUNT_NOEXEC ? ", noexec" : "");
        add_row(arena, &section, mount_kind(mount), mount->dest, source, mount->origin.label);
    }
    return section;
}

/* What the user passes on by name is often a token, and explanations get pasted. */
static struct section list_environment(struct arena *arena, const struct plan *plan)
{
    struct section section = {"env", "Environment", {"name", "value"}};
    each (variable, &plan->env)
        add_row(arena, &section, variable->name, variable->is_passed ? "(yours)" : variable->value,
                NULL, variable->origin);
    return section;
}

static string_list variables_left_out(struct arena *arena, const struct plan *plan)
{
    struct table known = {0};
    string_list names = {0};
    each (variable, &plan->env)
        table_add(arena, &known, variable->name);
    for (char *const *entry = plan->caller.env; *entry; entry++) {
        const char *name = arena_strndup(arena, *entry, strcspn(*entry, "="));
        if (!path_matches(name, "_ PWD OLDPWD SHLVL") && table_add(arena, &known, name))
            *list_push(arena, &names) = name;
    }
    return names;
}

static struct section list_limits(struct arena *arena, const struct plan *plan,
                                  const enum mechanism by[LIMIT_COUNT])
{
    const struct limit_values *values = &plan->limits;
    const struct {
        const char *name;
        uint64_t value;
        const char *(*format)(struct arena *, uint64_t);
        const char *by;
    } limits[] = {
        {"memory", values->memory, format_size, mechanism_name(by[LIMIT_MEMORY])},
        {"pids", values->pids, format_count, mechanism_name(by[LIMIT_PIDS])},
        {"cpus", values->millicpus, format_cpus, mechanism_name(by[LIMIT_CPUS])},
        {"timeout", values->timeout_ms, format_time, "supervisor"},
        {"open-files", values->open_files, format_count, "rlimit"},
        {"file-size", values->file_size, format_size, "rlimit"},
    };
    struct section section = {"limits", "Limits", {"name", "value", "by"}};
    for (size_t i = 0; i < COUNT(limits); i++)
        add_row(arena, &section, limits[i].name,
                limits[i].value ? limits[i].format(arena, limits[i].value) : "none",
                limits[i].value ? limits[i].by : NULL,
                spec_origin(plan->spec, limits[i].name).label);
    bool is_watched = values->disk != DISK_UNGUARDED;
    add_row(arena, &section, "disk",
            !is_watched    ? "none"
            : values->disk ? format_size(arena, values->disk)
                           : "auto",
            is_watched ? "watch" : NULL, spec_origin(plan->spec, "disk").label);
    return section;
}

static const char *describe_reach(struct arena *arena, const struct forward *forward)
{
    const struct endpoint *target = &forward->target;
    const char *name = forward->is_service ? arena_printf(arena, "%s:", target->host) : "";
    return arena_printf(arena, forward->port == target->port ? "%s%u" : "%s%u:%u", name,
                        target->port, forward->port);
}

static struct section list_network(struct arena *arena, const struct plan *plan)
{
    struct section section = {"network", "Network", {"name", "value"}};
    add_row(arena, &section, "net", plan->host_network ? "host" : "none", NULL,
            spec_origin(plan->spec, "net").label);
    const struct network_plan *network = plan->network;
    if (!network)
        return section;

    each (rule, &network->hosts)
        add_row(arena, &section, "allow-host",
                arena_printf(arena, "%s%s", rule->wildcard ? "*." : "",
                             endpoint_text(arena, &rule->endpoint, 0)),
                NULL, rule->origin);
    if (network->asks)
        add_row(arena, &section, "ask", "yes", NULL, network->asks);
    if (network->keys)
        each (key, &network->keys->keys)
            each (grant, &key->grants)
                add_row(arena, &section, "credential", grant_text(arena, grant), NULL,
                        grant->origin);
    each (source, &plan->spec->credential_sources)
        add_row(arena, &section, "credential-from", source->text, NULL, source->origin.label);
    each (port, &network->publish)
        add_row(arena, &section, "publish",
                arena_printf(arena, "%u:%u", port->port, port->target.port), NULL, port->origin);
    each (port, &network->reach)
        add_row(arena, &section, "reach", describe_reach(arena, port), NULL, port->origin);
    const struct upstream *upstreams[] = {&network->for_tunnels, &network->for_plain};
    for (size_t i = 0; i < COUNT(upstreams); i++)
        if (upstreams[i]->variable)
            add_row(arena, &section, "through", endpoint_text(arena, &upstreams[i]->endpoint, 0),
                    NULL, upstreams[i]->variable);
    return section;
}

static struct section list_process(struct arena *arena, const struct plan *plan)
{
    const struct spec *spec = plan->spec;
    struct section section = {"process", "Process", {"name", "value"}};
    add_row(arena, &section, "user", format_count(arena, plan->identity.uid), NULL,
            spec_origin(spec, "user").label);
    if (plan->image)
        add_row(arena, &section, "image", spec->image_name, NULL, plan->image->origin.label);
    add_row(arena, &section, "chdir", plan->cwd, NULL, spec_origin(spec, "chdir").label);
    bool keeps_cache = spec->home == HOME_KEEP && spec->cache == CACHE_KEEP;
    each (mount, &plan->mounts)
        keeps_cache |= mount->origin.kind == ORIGIN_CACHE;
    add_row(arena, &section, "cache", keeps_cache ? "keep" : "fresh", NULL,
            spec_origin(spec, "cache").label);
    if (spec->secrets == SECRETS_SHOW)
        add_row(arena, &section, "secrets", "show", NULL, spec_origin(spec, "secrets").label);
    add_row(arena, &section, "filter", "allowlist", NULL, "syscalls.list");
    add_row(arena, &section, "nesting", spec->nesting ? "yes" : "no", NULL,
            spec_origin(spec, "nesting").label);
    for (const char *const *wall = thinned_by_nesting; spec->nesting && *wall; wall++)
        add_row(arena, &section, "thinned", *wall, NULL, spec_origin(spec, "nesting").label);
    add_row(arena, &section, "runtime", spec->runtime == RUNTIME_RUNSC ? "runsc" : "native", NULL,
            spec_origin(spec, "runtime").label);
    if (spec->if_inside == INSIDE_RUN)
        add_row(arena, &section, "if-inside", "run", NULL, spec_origin(spec, "if-inside").label);
    each (rule, &spec->syscalls)
        add_row(arena, &section, rule->allow ? "allow-syscall" : "deny-syscall", rule->name, NULL,
                rule->origin.label);
    if (spec->startup)
        add_row(arena, &section, "startup", spec->startup, NULL,
                spec_origin(spec, "startup").label);
    each (rule, &spec->guarded_names)
        add_row(arena, &section, "guard", rule->text, NULL, rule->origin.label);
    if (spec->merge_output)
        add_row(arena, &section, "merge-output", "yes", NULL,
                spec_origin(spec, "merge-output").label);
    if (spec->escapes)
        add_row(arena, &section, "escapes", spec->escapes == ESCAPES_ALL ? "all" : "clipboard",
                NULL, spec_origin(spec, "escapes").label);
    if (spec->max_output && spec->max_output < UINT64_MAX)
        add_row(arena, &section, "max-output", format_size(arena, spec->max_output), NULL,
                spec_origin(spec, "max-output").label);
    if (spec->draft || spec->discard)
        add_row(arena, &section, "draft", spec->draft ? spec->draft : "(discarded)", NULL,
                spec_origin(spec, spec->draft ? "draft" : "discard").label);
    return section;
}

static void print_section(struct arena *arena, const struct spec *spec,
                          const struct section *section)
{
    printf("\n%s\n", section->title);
    each (row, &section->rows) {
        const char *second = row->cells[1], *third = row->cells[2];
        if (third && !same(second, third))
            second = arena_printf(arena, "%s (%s)", second, third);
        printf("  %-16s %-44s # %s\n", text_escape(arena, mask_keys(arena, spec, row->cells[0])),
               text_escape(arena, mask_keys(arena, spec, second)), text_escape(arena, row->origin));
    }
}

static json_t *section_json(const struct section *section)
{
    json_t *rows = json_array();
    each (row, &section->rows) {
        json_t *object = json_object();
        for (size_t i = 0; i < COUNT(row->cells) && section->columns[i]; i++)
            json_object_set_new(object, section->columns[i], json_text(row->cells[i]));
        json_object_set_new(object, "origin", json_text(row->origin));
        json_array_append_new(rows, object);
    }
    return rows;
}

static bool explain(struct arena *arena, const struct invocation *invocation, struct error *error)
{
    const struct spec *spec = &invocation->spec;
    struct context context = context_here(arena, invocation);
    struct plan plan;
    enum mechanism by[LIMIT_COUNT];
    struct sock_fprog filter;
    if (!plan_make(&plan, spec, &context, arena, error))
        return false;
    limits_predict(&plan.limits, by);
    struct filter_request request = box_filter_request(&plan, by[LIMIT_CPUS]);
    if (!filter_select(arena, &request, &filter, error))
        return false;

    const struct section sections[] = {
        list_limits(arena, &plan, by),  list_network(arena, &plan), list_process(arena, &plan),
        list_environment(arena, &plan), list_mounts(arena, &plan),
    };
    string_list left_out = variables_left_out(arena, &plan);
    if (invocation->json) {
        json_t *all = json_pack("{s:o, s:o, s:o, s:o}", "workspace", json_text(plan.workspace),
                                "profiles", json_texts(&spec->profiles), "command",
                                json_texts(&plan.argv), "notes", json_texts(&plan.notes));
        for (size_t i = 0; i < COUNT(sections); i++)
            json_object_set_new(all, sections[i].key, section_json(&sections[i]));
        json_object_set_new(all, "env_left_out", json_texts(&left_out));
        return json_write_line(STDOUT_FILENO, mask_keys_in_json(spec, all)) ||
               fail_errno(error, "write the plan");
    }

    printf("Workspace: %s\n", plan.workspace ? text_escape(arena, plan.workspace) : "none");
    printf("Profiles:  %s\n", text_escape(arena, text_join(arena, &spec->profiles, ", ")));
    for (size_t i = 0; i < COUNT(sections); i++)
        print_section(arena, spec, &sections[i]);
    if (left_out.count)
        printf("\nYour variables that are left out; -e NAME passes one on\n  %s\n",
               text_escape(arena, text_join(arena, &left_out, " ")));
    each (note, &plan.notes)
        printf("\nNote: %s\n", text_escape(arena, *note));
    return fflush(stdout) == 0 || fail_errno(error, "write the plan");
}

int command_explain(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    struct error error;
    if (!fault && explain(arena, invocation, &error))
        return 0;

    struct result result = {.arena = arena};
    result_fail(&result, fault ?: &error);
    mask_keys_in_result(&invocation->spec, &result);
    if (!invocation->json || !json_write_line(STDOUT_FILENO, report_json(&result)))
        say("%s", result.message);
    return result.exit_code;
}
