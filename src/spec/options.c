#include "spec/options.h"

#include "base/text.h"
#include "spec/units.h"
#include "spec/values.h"

#define AT(member) offsetof(struct invocation, spec.member)
#define ARGUMENT(member) offsetof(struct invocation, member)

enum {
    POLICY = FOR_RUN | FOR_SHELL | FOR_EXPLAIN | FOR_MCP,
    ONE_RUN = FOR_RUN | FOR_SHELL | FOR_EXPLAIN,
    EVERYONE = POLICY | FOR_DRAFT | FOR_DOCTOR | FOR_SCOPE,
};

/* clang-format off */
const struct option_entry option_table[] = {
    {"profile", 'p', "NAME|FILE", POLICY, "apply a profile on top of the default",
     add_profile, .heading = "General"},
    {"command", 'c', "TEXT", FOR_RUN | FOR_EXPLAIN, "run TEXT with bash, or else sh",
     set_text, ARGUMENT(command.shell_text)},
    {"help", 'h', NULL, EVERYONE, "show this help",
     set_switch, ARGUMENT(help)},

    {"workspace", 0, "DIR[:DEST]|none", POLICY | FOR_DRAFT, "another workspace, or an empty one",
     set_workspace, .heading = "Files"},
    {"chdir", 0, "DIR", POLICY, "where the command starts",
     set_path, AT(chdir)},
    {"ro", 0, "PATH[:DEST]", POLICY, "show a path, read-only",
     add_path_rule, .minimum = ACCESS_RO},
    {"rw", 0, "PATH[:DEST]", POLICY, "show a path, writable",
     add_path_rule, .minimum = ACCESS_RW},
    {"tmpfs", 0, "PATH", POLICY, "put an empty scratch folder at a path",
     add_path_rule, .minimum = ACCESS_TMPFS},
    {"hide", 0, "GLOB", POLICY | FOR_DRAFT, "hide the files and folders that match",
     add_path_rule, .minimum = ACCESS_HIDE},
    {"git", 0, "ro|rw", POLICY, "rw lets commits through, but never hooks",
     set_choice, AT(git)},
    {"toolchains", 0, "none|auto", POLICY, "show the compilers that PATH leads to",
     set_choice, AT(toolchains)},
    {"home", 0, "ro|fresh|keep", POLICY, "the sandbox's own home",
     set_choice, AT(home)},
    {"downloads", 0, "ro|keep", POLICY, "keep the packages that cargo, Go and Maven fetch",
     set_choice, AT(downloads)},
    {"tmp-size", 0, "SIZE", POLICY, "the size of each scratch mount",
     set_size, AT(tmp_size), 64 * KIB},
    {"tmp-exec", 0, "yes|no", POLICY, "whether programs can run from scratch mounts",
     set_switch, AT(tmp_exec)},

    {"draft", 0, "NAME", POLICY, "send writes to the workspace to a draft",
     set_text, AT(draft), .heading = "Drafts"},
    {"discard", 0, NULL, POLICY, "throw writes to the workspace away at exit",
     set_switch, AT(discard)},
    {"draft-by", 0, "auto|overlay|copy", POLICY, "how a new draft is kept",
     set_choice, AT(draft_by)},
    {"stat", 0, NULL, FOR_DRAFT, "diff: one line for each file",
     set_switch, ARGUMENT(draft.stat)},
    {"ignored", 0, NULL, FOR_DRAFT, "include the files that git ignores",
     set_switch, ARGUMENT(draft.ignored)},
    {"force", 0, NULL, FOR_DRAFT, "apply: overwrite what changed on the host too",
     set_switch, ARGUMENT(draft.force)},

    {"memory", 0, "SIZE", POLICY, "memory of the whole sandbox",
     set_memory, AT(limits.memory), 4 * MIB, .heading = "Limits ('none' lifts one)"},
    {"pids", 0, "N", POLICY, "processes and threads",
     set_count, AT(limits.pids), 1, 4000000},
    {"cpus", 0, "N.N", POLICY, "cpu time, in cores",
     set_cpus, AT(limits.millicpus), 10},
    {"timeout", 0, "TIME", POLICY, "the deadline",
     set_time, AT(limits.timeout_ms), 1},
    {"open-files", 0, "N", POLICY, "descriptors of each process",
     set_count, AT(limits.open_files), 4, 1 << 30},
    {"file-size", 0, "SIZE", POLICY, "the largest file that a process can write",
     set_size, AT(limits.file_size), 1},
    {"limits-by", 0, "auto|cgroup|watch", POLICY, "what holds the limits",
     set_choice, AT(limits.by)},

    {"net", 0, "none|host", POLICY, "no network, or the host's",
     set_choice, AT(net), .heading = "Network"},
    {"allow-host", 0, "HOST[:PORT]", POLICY, "reach this host through a proxy; *.example.org works",
     add_text, AT(hosts)},
    {"mirrors", 0, NULL, POLICY, "allow and pass on your own pip and npm index",
     set_switch, AT(mirrors)},
    {"publish", 0, "PORT[:INSIDE]", POLICY, "show a server inside on the host's loopback",
     add_publish, AT(publish), .maximum = 64},
    {"reach", 0, "PORT", POLICY, "show a server on the host's loopback inside",
     add_reach, AT(reach), .maximum = 64},

    {"env", 'e', "NAME[=VALUE]", POLICY, "set a variable, or pass yours on",
     add_variable, AT(env), .heading = "Process"},
    {"user", 0, "UID", POLICY, "the uid seen inside",
     set_user, .maximum = UINT32_MAX - 1},
    {"allow-syscall", 0, "NAME", POLICY, "let a system call through the filter",
     add_allowed_syscall},
    {"deny-syscall", 0, "NAME", POLICY, "refuse a system call",
     add_denied_syscall},

    {"json", 0, NULL, FOR_RUN | FOR_EXPLAIN | FOR_DRAFT | FOR_DOCTOR, "print one JSON object",
     set_switch, ARGUMENT(json), .heading = "Output"},
    {"result", 0, "FILE", ONE_RUN, "write the result to FILE as JSON",
     set_path, AT(result_file)},
    {"max-output", 0, "SIZE", POLICY, "keep only the head and tail of each stream",
     set_max_output, AT(max_output), 1, 1 * GIB},
    {"log", 0, "FILE", POLICY, "append one JSON line for each run",
     set_path, AT(log_file)},
    {"why", 0, NULL, POLICY, "name the flags that would allow refused paths",
     set_switch, AT(why)},
    {"quiet", 'q', NULL, EVERYONE, "print nothing of hutch's own unless it fails",
     set_switch, ARGUMENT(quiet)},

    {"tools", 0, "LIST", FOR_MCP, "offer only these tools",
     set_text, ARGUMENT(mcp.tools), .heading = "MCP"},
    {"max-calls", 0, "N", FOR_MCP, "refuse calls after this many",
     set_count, ARGUMENT(mcp.max_calls), 1},
    {"fresh", 0, NULL, FOR_MCP, "give each call a sandbox of its own",
     set_switch, ARGUMENT(mcp.fresh)},
    {0},
};
/* clang-format on */

const struct option_entry *option_find(const char *name)
{
    for (const struct option_entry *option = option_table; option->name; option++)
        if (same(option->name, name))
            return option;
    return NULL;
}

const char *option_nearest(const char *name)
{
    scoped_arena arena = {0};
    string_list names = {0};
    for (const struct option_entry *option = option_table; option->name; option++)
        *list_push(&arena, &names) = option->name;
    return text_nearest(name, &names);
}

bool option_set(struct invocation *invocation, struct arena *arena, const char *name,
                const char *value, struct origin origin, struct error *error)
{
    struct spec *spec = &invocation->spec;
    const struct option_entry *option = option_find(name);
    if (!option)
        return fail(error, "there is no such option");
    if (spec->settings.count == MAX_SETTINGS)
        return fail(error, "at most %d options can be given", MAX_SETTINGS);

    /* Copied, because init wipes the arguments that hutch was started with. */
    value = arena_strdup(arena, value);
    *list_push(arena, &spec->settings) = (struct setting){option->name, value, origin};
    return option->apply(&(struct assignment){invocation, spec, arena, option, value, origin},
                         error);
}

struct origin spec_origin(const struct spec *spec, const char *name)
{
    struct origin origin = {0};
    each (setting, &spec->settings)
        if (same(setting->name, name))
            origin = setting->origin;
    return origin;
}
