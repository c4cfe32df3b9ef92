#include "spec/options.h"

#include "base/text.h"
#include "spec/units.h"

#define AT(member) offsetof(struct invocation, spec.member)
#define ARGUMENT(member) offsetof(struct invocation, member)

enum {
    POLICY = FOR_RUN | FOR_SHELL | FOR_EXPLAIN | FOR_MCP | FOR_START | FOR_IMAGE,
    ONE_RUN = FOR_RUN | FOR_SHELL | FOR_EXPLAIN,
    EVERYONE = POLICY | FOR_DRAFT | FOR_DOCTOR | FOR_SCOPE | FOR_PRUNE | FOR_TRUST | FOR_CLIENTS,
};

/* clang-format off */
const struct option_entry option_table[] = {
    {"profile", 'p', "NAME|FILE", POLICY, "apply a profile on top of the default",
     ADD_PROFILE, .heading = "General"},
    {"command", 'c', "TEXT", FOR_RUN | FOR_EXPLAIN | FOR_START | FOR_EXEC | FOR_IMAGE,
     "run TEXT with bash, or else sh",
     SET_TEXT, ARGUMENT(command.shell_text)},
    {"help", 'h', NULL, EVERYONE, "show this help",
     SET_SWITCH, ARGUMENT(help)},
    {"revoke", 0, NULL, FOR_TRUST, "stop using the workspace's .hutch.conf",
     SET_SWITCH, ARGUMENT(revoke)},

    {"workspace", 0, "DIR[:DEST]|none", POLICY | FOR_DRAFT | FOR_TRUST | FOR_CLIENTS,
     "another workspace, or an empty one",
     SET_WORKSPACE, .access = ACCESS_RW, .heading = "Files"},
    {"image", 0, "NAME|DIR|none", POLICY | FOR_DRAFT, "run in another root file system",
     SET_IMAGE},
    {"from", 0, "IMAGE", FOR_IMAGE, "build: the image to start from",
     SET_IMAGE},
    {"chdir", 0, "DIR", POLICY | FOR_EXEC, "where the command starts",
     SET_PATH, AT(chdir)},
    {"ro", 0, "PATH[:DEST]", POLICY, "show a path, read-only",
     ADD_PATH_RULE, .access = ACCESS_RO},
    {"rw", 0, "PATH[:DEST]", POLICY, "show a path, writable",
     ADD_PATH_RULE, .access = ACCESS_RW},
    {"ro-try", 0, "PATH[:DEST]", POLICY, "as --ro, if the path exists",
     ADD_PATH_RULE, .access = ACCESS_RO, .is_optional = true},
    {"rw-try", 0, "PATH[:DEST]", POLICY, "as --rw, if the path exists",
     ADD_PATH_RULE, .access = ACCESS_RW, .is_optional = true},
    {"device", 0, "PATH[:DEST]", POLICY, "let the command use a device",
     ADD_PATH_RULE, .access = ACCESS_DEVICE},
    {"gpu", 0, NULL, POLICY, "let the command use this machine's GPUs",
     SET_SWITCH, AT(gpu)},
    {"tmpfs", 0, "PATH", POLICY, "put an empty scratch folder at a path",
     ADD_PATH_RULE, .access = ACCESS_TMPFS},
    {"hide", 0, "GLOB", POLICY | FOR_DRAFT, "hide the files and folders that match",
     ADD_PATH_RULE, .access = ACCESS_HIDE},
    {"guard", 0, "NAME", POLICY, "keep all that has this name from being changed or added",
     ADD_TEXT, AT(guarded_names)},
    {"file", 0, "PATH:LINE", POLICY, "add a line to a file that exists only inside",
     ADD_TEXT, AT(files)},
    {"secrets", 0, "hide|show", POLICY | FOR_DRAFT, "whether files such as .env are hidden",
     SET_CHOICE, AT(secrets)},
    {"git", 0, "ro|rw", POLICY, "rw lets commits through, but never hooks",
     SET_CHOICE, AT(git)},
    {"toolchains", 0, "none|auto", POLICY, "show the compilers that PATH leads to",
     SET_CHOICE, AT(toolchains)},
    {"home", 0, "ro|fresh|keep", POLICY, "the sandbox's own home",
     SET_CHOICE, AT(home)},
    {"downloads", 0, "ro|keep", POLICY, "keep what cargo, Go, Maven and Yarn fetch",
     SET_CHOICE, AT(downloads)},
    {"cache", 0, "keep|fresh", POLICY, "whether build caches last between runs",
     SET_CHOICE, AT(cache)},
    {"tmp-size", 0, "SIZE", POLICY, "the size of each scratch mount",
     SET_SIZE, AT(tmp_size), 64 * KIB},
    {"tmp-exec", 0, "yes|no", POLICY, "whether programs can run from scratch mounts",
     SET_SWITCH, AT(tmp_exec)},

    {"draft", 0, "NAME", POLICY, "send writes to the workspace to a draft",
     SET_TEXT, AT(draft), .heading = "Drafts"},
    {"discard", 0, NULL, POLICY, "throw writes to the workspace away at exit",
     SET_SWITCH, AT(discard)},
    {"draft-by", 0, "auto|overlay|copy", POLICY, "how a new draft is kept",
     SET_CHOICE, AT(draft_by)},
    {"stat", 0, NULL, FOR_DRAFT, "diff: one line for each file",
     SET_SWITCH, ARGUMENT(draft.stat)},
    {"ignored", 0, NULL, FOR_DRAFT, "include the files that git ignores",
     SET_SWITCH, ARGUMENT(draft.ignored)},
    {"force", 0, NULL, FOR_DRAFT, "overwrite what changed on the host too",
     SET_SWITCH, ARGUMENT(draft.force)},
    {"merge", 0, NULL, FOR_DRAFT, "apply: merge edits that do not overlap",
     SET_SWITCH, ARGUMENT(draft.merge)},

    {"memory", 0, "SIZE", POLICY, "memory of the whole sandbox",
     SET_MEMORY, AT(limits.memory), 4 * MIB, .heading = "Limits ('none' lifts one)"},
    {"pids", 0, "N", POLICY, "processes and threads",
     SET_COUNT, AT(limits.pids), 1, 4000000},
    {"cpus", 0, "N.N", POLICY, "cpu time, in cores",
     SET_CPUS, AT(limits.millicpus), 10},
    {"timeout", 0, "TIME", POLICY | FOR_EXEC, "the deadline",
     SET_TIME, AT(limits.timeout_ms), 1},
    {"open-files", 0, "N", POLICY, "descriptors of each process",
     SET_COUNT, AT(limits.open_files), 4, 1 << 30},
    {"file-size", 0, "SIZE", POLICY, "the largest file that a process can write",
     SET_SIZE, AT(limits.file_size), 1},
    {"disk", 0, "SIZE", POLICY, "what may be added to the workspace and kept folders",
     SET_DISK, AT(limits.disk), 64 * KIB, .unlimited = DISK_UNGUARDED},
    {"limits-by", 0, "auto|cgroup|watch", POLICY, "what holds the limits",
     SET_CHOICE, AT(limits.by)},

    {"net", 0, "none|host", POLICY, "no network, or the host's",
     SET_CHOICE, AT(net), .heading = "Network"},
    {"allow-host", 0, "HOST[:PORT]", POLICY | FOR_ALLOW,
     "reach this host through a proxy; *.example.org works",
     ADD_TEXT, AT(hosts)},
    {"credential", 0, "NAME@HOST[:PORT]", POLICY,
     "let requests to HOST use your key NAME, unseen",
     ADD_TEXT, AT(credentials)},
    {"credential-try", 0, "NAME@HOST[:PORT]", POLICY, "as --credential, if there is such a key",
     ADD_TEXT, AT(optional_credentials)},
    {"credential-from", 0, "NAME=SOURCE", POLICY, "take a key from env:NAME, file:PATH or command:TEXT",
     ADD_TEXT, AT(credential_sources)},
    {"mirrors", 0, NULL, POLICY, "allow and pass on your own package indexes",
     SET_SWITCH, AT(mirrors)},
    {"ask", 0, NULL, POLICY, "ask you about each other host, while it waits",
     SET_SWITCH, AT(ask)},
    {"ask-fd", 0, "N", FOR_RUN | FOR_MCP | FOR_ASK, "with --ask, ask the program at this socket",
     SET_COUNT, ARGUMENT(ask_fd), 3, INT32_MAX},
    {"publish", 0, "PORT[:INSIDE]", POLICY | FOR_ALLOW,
     "show a server inside on the host; PORT 0 picks one",
     ADD_PUBLISH, AT(publish), .maximum = 64},
    {"reach", 0, "[NAME:]PORT[:INSIDE]", POLICY | FOR_ALLOW,
     "show a server of the host's, or of a live sandbox's",
     ADD_REACH, AT(reach), .maximum = 64},
    {"socket", 0, "PATH[:DEST]", POLICY, "connect to this Unix socket (or unix:// URL) of the host's",
     ADD_PATH_RULE, .access = ACCESS_SOCKET},
    {"socket-try", 0, "PATH[:DEST]", POLICY, "as --socket, if the socket exists",
     ADD_PATH_RULE, .access = ACCESS_SOCKET, .is_optional = true},

    {"env", 'e', "NAME[=VALUE]", POLICY | FOR_EXEC, "set a variable, or pass yours on",
     ADD_VARIABLE, AT(env), .heading = "Process"},
    {"env-file", 0, "FILE", POLICY, "set the variables in a file such as .env",
     ADD_ENV_FILE},
    {"env-file-try", 0, "FILE", POLICY, "as --env-file, if the file exists",
     ADD_ENV_FILE, .is_optional = true},
    {"path", 0, "DIR", POLICY, "put a folder at the front of PATH",
     ADD_TO_PATH},
    {"startup", 0, "TEXT", POLICY, "what hutch shell runs first, at a terminal",
     SET_TEXT, AT(startup)},
    {"user", 0, "UID", POLICY, "the uid seen inside; 0 needs --image",
     SET_USER, AT(user), .maximum = UINT32_MAX - 1},
    {"allow-syscall", 0, "NAME", POLICY, "let a system call through the filter",
     ALLOW_SYSCALL},
    {"deny-syscall", 0, "NAME", POLICY, "refuse a system call",
     DENY_SYSCALL},
    {"nesting", 0, "yes|no", POLICY, "whether the command may build sandboxes of its own",
     SET_SWITCH, AT(nesting)},
    {"if-inside", 0, "fail|run", ONE_RUN, "in a sandbox without nesting, run the command as it is",
     SET_CHOICE, AT(if_inside)},
    {"runtime", 0, "native|runsc", POLICY, "runsc puts gVisor's kernel under the command",
     SET_CHOICE, AT(runtime)},

    {"json", 0, NULL,
     FOR_IMAGE |
     FOR_RUN | FOR_EXPLAIN | FOR_DRAFT | FOR_DOCTOR | FOR_PRUNE | FOR_START | FOR_EXEC | FOR_PS,
     "print one JSON object",
     SET_SWITCH, ARGUMENT(json), .heading = "Output"},
    {"result", 0, "FILE", ONE_RUN | FOR_EXEC, "write the result to FILE as JSON",
     SET_PATH, AT(result_file)},
    {"max-output", 0, "SIZE", POLICY | FOR_EXEC, "keep only the head and tail of each stream",
     SET_SIZE, AT(max_output), 1, 1 * GIB, .unlimited = UINT64_MAX},
    {"merge-output", 0, NULL, POLICY | FOR_EXEC, "capture both streams as one, in their order",
     SET_SWITCH, AT(merge_output)},
    {"escapes", 0, "safe|clipboard|all", POLICY | FOR_EXEC | FOR_LOGS,
     "what the command may ask of your terminal",
     SET_CHOICE, AT(escapes)},
    {"read-ahead", 0, NULL, FOR_RUN | FOR_EXEC, "pass input on faster, and lose what goes unread",
     SET_SWITCH, ARGUMENT(read_ahead)},
    {"log", 0, "FILE", POLICY, "append one JSON line for each run",
     SET_PATH, AT(log_file)},
    {"why", 0, NULL, POLICY, "name the flags that would allow refused paths",
     SET_SWITCH, AT(why)},
    {"quiet", 'q', NULL, EVERYONE, "print nothing of hutch's own unless it fails",
     SET_SWITCH, ARGUMENT(quiet)},

    {"idle", 0, "TIME", FOR_START, "stop once there has been no job for this long",
     SET_TIME, ARGUMENT(live.idle_ms), 1, .heading = "Live sandboxes"},
    {"detach", 'd', NULL, FOR_EXEC, "print the job's number and return",
     SET_SWITCH, ARGUMENT(live.detach)},
    {"tty", 't', NULL, FOR_EXEC, "give the job a terminal, although you have none",
     SET_SWITCH, ARGUMENT(live.tty)},
    {"follow", 'f', NULL, FOR_LOGS, "go on until the job has ended",
     SET_SWITCH, ARGUMENT(live.follow)},
    {"all", 'a', NULL, FOR_PS, "list those of every workspace",
     SET_SWITCH, ARGUMENT(live.all)},

    {"dry-run", 0, NULL, FOR_PRUNE, "remove nothing, and say what would go",
     SET_SWITCH, ARGUMENT(prune.dry_run), .heading = "Pruning"},
    {"max-size", 0, "SIZE", FOR_PRUNE, "remove the oldest caches until the rest fit",
     SET_SIZE, ARGUMENT(prune.max_size), .unlimited = UINT64_MAX},

    {"tools", 0, "LIST", FOR_MCP, "offer only these tools",
     SET_TEXT, ARGUMENT(mcp.tools), .heading = "MCP"},
    {"max-calls", 0, "N", FOR_MCP, "refuse calls after this many",
     SET_COUNT, ARGUMENT(mcp.max_calls), 1},
    {"name", 0, "NAME", FOR_MCP, "let hutch exec reach the sandbox by this name",
     SET_TEXT, ARGUMENT(live.name)},
    {"name-try", 0, "NAME", FOR_MCP, "as --name, if the name can be had",
     SET_TEXT, ARGUMENT(mcp.name_try)},
    {"join", 0, "NAME", FOR_MCP, "serve the tools in that live sandbox",
     SET_TEXT, ARGUMENT(mcp.join)},
    {"fresh", 0, NULL, FOR_MCP, "give each call a sandbox of its own",
     SET_SWITCH, ARGUMENT(mcp.fresh)},
    {"structured", 0, "auto|yes|no", FOR_MCP, "whether replies have the result object too",
     SET_CHOICE, ARGUMENT(mcp.structured)},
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

const struct option_entry *option_nearest(const char *name)
{
    scoped_arena arena = {0};
    string_list names = {0};
    for (const struct option_entry *option = option_table; option->name; option++)
        *list_push(&arena, &names) = option->name;
    return option_find(text_nearest(name, &names) ?: "");
}

struct origin spec_origin(const struct spec *spec, const char *name)
{
    struct origin origin = {0};
    each (setting, &spec->settings)
        if (same(setting->name, name))
            origin = setting->origin;
    return origin;
}
