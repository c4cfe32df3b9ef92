#include "mcp/describe.h"

#include <inttypes.h>

#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "proxy/host.h"
#include "spec/units.h"
#include "store/draft/view.h"

/* Every word is paid for in each of the model's turns, and some clients cut at 2,048 characters. */
enum { MOST_NAMED = 8 };

static const char *some_of(struct arena *arena, string_list items)
{
    size_t more = items.count > MOST_NAMED ? items.count - MOST_NAMED : 0;
    items.count -= more;
    const char *named = text_escape(arena, text_join(arena, &items, ", "));
    return more ? arena_printf(arena, "%s and %zu more", named, more) : named;
}

static bool is_writable(const struct plan *plan, const char *path)
{
    const struct mount *mount = plan_mount_at(plan, path);
    return mount && mount->flags & MOUNT_WRITABLE;
}

/* A joined sandbox's policy is not known here, so the worst is assumed of it. */
json_t *describe_hints(const struct toolbox *toolbox, enum tool tool)
{
    const struct plan *plan = toolbox->plan;
    const struct spec *spec = plan->spec;
    bool runs = tool != TOOL_CHANGES && tool != TOOL_READ;
    const struct network_plan *network = plan->network;
    bool has_network = toolbox->joined || plan->host_network ||
                       (network && (network->proxy_port || network->reach.count));
    bool changes_host = plan->workspace && !spec->draft && !spec->discard &&
                        is_writable(plan, plan->workspace_dest);
    changes_host |= toolbox->joined != NULL;
    each (rule, &spec->paths) {
        changes_host |= rule->access == ACCESS_RW || rule->access == ACCESS_SOCKET;
        has_network |= rule->access == ACCESS_SOCKET;
    }
    return json_pack("{sb sb sb}", "readOnlyHint", !runs, "destructiveHint", runs && changes_host,
                     "openWorldHint", runs && !is_file_tool(tool) && has_network);
}

static const char *workspace_terms(const struct plan *plan)
{
    if (!plan->workspace)
        return "is temporary and starts empty";
    if (!is_writable(plan, plan->workspace_dest))
        return "is read-only";
    if (plan->spec->discard)
        return "is writable, but the changes are thrown away with the sandbox";
    if (plan->spec->draft)
        return "is writable; the changes go to a draft, which the user reviews and applies, and "
               "until then only these tools see them";
    return "is writable, and holds the user's real files";
}

static string_list other_paths(const struct plan *plan, enum access access, struct arena *arena)
{
    string_list paths = {0};
    each (rule, &plan->spec->paths)
        if (rule->access == access && (!rule->is_optional || may_exist(rule->path)))
            *list_push(arena, &paths) = rule->dest ? rule->dest : rule->path;
    return paths;
}

static void add_files(struct buffer *out, const struct plan *plan)
{
    struct arena *arena = out->arena;
    buffer_printf(out, "\nFiles: the workspace %s %s.", text_escape(arena, plan->workspace_dest),
                  workspace_terms(plan));
    if (!same(plan->cwd, plan->workspace_dest))
        buffer_printf(out, " Calls start in %s.", text_escape(arena, plan->cwd));

    string_list writable = other_paths(plan, ACCESS_RW, arena);
    string_list readable = other_paths(plan, ACCESS_RO, arena);
    if (writable.count)
        buffer_printf(out, " Also writable: %s.", some_of(arena, writable));
    if (readable.count)
        buffer_printf(out, " Read-only: %s.", some_of(arena, readable));
    buffer_printf(out, " %s scratch space. The system is %s, and there is no sudo.",
                  is_writable(plan, plan->home) ? "/tmp and $HOME are" : "/tmp is",
                  plan->image && !plan->image_read_only ? "writable until the sandbox ends"
                                                        : "read-only");
    if (plan->git)
        buffer_add_text(out, plan->spec->git == GIT_RW
                                 ? " Git can commit, but its hooks and configuration are read-only."
                                 : " Git's data is read-only: status, diff and log work, add and "
                                   "commit do not.");
    if (plan->workspace && plan->spec->secrets == SECRETS_HIDE)
        buffer_add_text(out, " Secret files such as .env appear empty.");
}

static void add_network(struct buffer *out, const struct plan *plan)
{
    static const struct network_plan none;
    const struct network_plan *network = plan->network ?: &none;
    string_list hosts = {0};
    each (rule, &network->hosts) {
        const char *host = arena_printf(out->arena, "%s%s", rule->wildcard ? "*." : "",
                                        endpoint_text(out->arena, &rule->endpoint, 0));
        if (!list_has(&hosts, host))
            *list_push(out->arena, &hosts) = host;
    }

    if (plan->host_network)
        buffer_add_text(out, "\nNetwork: the host's, without restriction.");
    else if (hosts.count)
        buffer_printf(out, "\nNetwork: only %s, through the proxy named in the environment.",
                      some_of(out->arena, hosts));
    else
        buffer_add_text(out, "\nNetwork: none, apart from the sandbox's own localhost.");
    if (network->asks)
        buffer_add_text(out, " For any other host, an HTTP client waits while the user is asked.");
    each (forward, &network->reach)
        buffer_printf(out, " localhost:%u leads to a server of the user's.", forward->port);
    each (forward, &network->publish)
        buffer_printf(out,
                      forward->is_picked
                          ? " The user sees localhost:%u at the port that a note names."
                          : " The user sees localhost:%u as port %u.",
                      forward->target.port, forward->port);
    string_list sockets = other_paths(plan, ACCESS_SOCKET, out->arena);
    if (sockets.count)
        buffer_printf(out, " Unix sockets of the user's: %s.", some_of(out->arena, sockets));
}

static void add_limits(struct buffer *out, const struct plan *plan, uint64_t max_calls)
{
    struct arena *arena = out->arena;
    const struct limit_values *limits = &plan->limits;
    string_list items = {0};
    if (limits->timeout_ms)
        *list_push(arena, &items) =
            arena_printf(arena, "%.10g seconds for each call", (double)limits->timeout_ms / 1000);
    if (limits->memory)
        *list_push(arena, &items) =
            arena_printf(arena, "%s of memory", format_size(arena, limits->memory));
    if (limits->pids)
        *list_push(arena, &items) = arena_printf(arena, "%" PRIu64 " processes", limits->pids);
    if (limits->disk && limits->disk != DISK_UNGUARDED)
        *list_push(arena, &items) =
            arena_printf(arena, "%s of new files", format_size(arena, limits->disk));
    if (limits->millicpus)
        *list_push(arena, &items) =
            arena_printf(arena, "%s cpu", format_cpus(arena, limits->millicpus));
    if (max_calls)
        *list_push(arena, &items) = arena_printf(arena, "%" PRIu64 " calls in all", max_calls);

    buffer_printf(out, "\nLimits: %s.", items.count ? text_join(arena, &items, ", ") : "none");
    if (plan->spec->max_output && plan->spec->max_output < UINT64_MAX)
        buffer_printf(out, " Output over %" PRIu64 " bytes loses its middle.",
                      plan->spec->max_output);
}

static const char *joined_terms(const struct toolbox *toolbox, struct arena *arena)
{
    return arena_printf(
        arena, "The user started the sandbox, %s, and chose its files, network and limits.%s",
        toolbox->joined->address.name,
        toolbox->draft ? " Changes to the workspace go to a draft." : "");
}

static const char *describe_sandbox(const struct toolbox *toolbox, const char *opening,
                                    struct arena *arena)
{
    const struct plan *plan = toolbox->plan;
    struct buffer out = {.arena = arena};
    buffer_add_text(&out, opening);
    buffer_add_text(&out, toolbox->invocation->mcp.fresh
                              ? " Each call has a new sandbox: scratch files and background "
                                "processes end with the call."
                              : " Calls share the sandbox: scratch files and background processes "
                                "last, but what those print after their call returns is dropped.");
    if (toolbox->joined)
        return arena_printf(arena, "%s %s", out.bytes, joined_terms(toolbox, arena));
    add_files(&out, plan);
    add_network(&out, plan);
    add_limits(&out, plan, toolbox->invocation->mcp.max_calls);
    return buffer_text(&out);
}

const char *describe_tool(const struct toolbox *toolbox, enum tool tool, struct arena *arena)
{
    static const char *const plain[TOOL_COUNT] = {
        [TOOL_CHANGES] = "Shows, as a diff, what the draft changes in the user's workspace.",
        [TOOL_JOB] = ("Returns a background job's status and its output since the last look. After "
                      "input it waits a moment for the answer."),
        [TOOL_READ] =
            "Reads a text file in the sandbox, or shows a PNG, JPEG, GIF or WebP picture.",
        [TOOL_WRITE] = "Makes or replaces a file in the sandbox, with its folders.",
        [TOOL_EDIT] = "Replaces one exact piece of text in a file in the sandbox.",
    };
    if (plain[tool])
        return plain[tool];
    if (tool == TOOL_PYTHON && toolbox->offers[TOOL_SHELL])
        return "Runs Python code in run_shell's sandbox, under the same limits, and returns its "
               "exit code and output. Each call is a new interpreter, so variables do not last.";
    if (tool == TOOL_PYTHON)
        return describe_sandbox(toolbox,
                                "Runs Python code in a sandbox and returns its exit code and "
                                "output. Each call is a new interpreter, so variables do not last.",
                                arena);
    return describe_sandbox(
        toolbox,
        arena_printf(arena,
                     "Runs a %s command in a sandbox and returns its exit code "
                     "and output. By default each call is a new shell without a terminal, "
                     "so cd and variables do not last.",
                     path_name(tool_shell(toolbox))),
        arena);
}

/* What cannot be opened here is reported by the first call. */
const char *describe_inherited(const struct toolbox *toolbox, struct arena *arena)
{
    const char *name = toolbox->plan->spec->draft;
    scoped_arena scratch = {0};
    scoped_draft draft = NO_DRAFT;
    scoped_view view = {0};
    struct error ignored;
    if (!name || !draft_open(&draft, toolbox->plan, name, USE_READ, &scratch, &ignored) ||
        !view_open(&view, &draft, &scratch, &ignored) || !(view.bases.count || draft.since))
        return NULL;
    return arena_printf(arena, "The draft %s %s changes from before this connection%s.", name,
                        view.bases.count ? "holds" : "may hold",
                        toolbox->offers[TOOL_CHANGES] ? "; show_changes shows them" : "");
}

const char *describe_server(const struct toolbox *toolbox, struct arena *arena)
{
    const struct plan *plan = toolbox->plan;
    if (toolbox->joined)
        return arena_printf(arena,
                            "These tools run commands in a sandbox. %s A result says when a "
                            "command hit one of its walls.",
                            joined_terms(toolbox, arena));
    return arena_printf(arena,
                        "These tools run commands in a sandbox. Its workspace %s %s. A result says "
                        "when a command hit one of the sandbox's walls. Only the user can move a "
                        "wall, by starting the server with other options.%s%s",
                        text_escape(arena, plan->workspace_dest), workspace_terms(plan),
                        toolbox->inherited ? " " : "", toolbox->inherited ?: "");
}
