#include "mcp/tools.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "mcp/describe.h"
#include "mcp/protocol.h"
#include "report/report.h"
#include "spec/units.h"

enum argument { ARGUMENT_SOURCE, ARGUMENT_TIMEOUT, ARGUMENT_CWD, ARGUMENT_INPUT };

enum { MAX_PARAMETERS = 4 };

struct parameter {
    enum argument argument;
    const char *name, *description;
};

static const char timeout_help[] = "Seconds after which the call is ended.";

static const struct tool_entry {
    const char *name, *title;
    struct parameter parameters[MAX_PARAMETERS + 1]; /* the first is required */
} tools[TOOL_COUNT] = {
    [TOOL_SHELL] = {"run_shell",
                    "Run a shell command in a sandbox",
                    {
                        {ARGUMENT_SOURCE, "command", "The shell command, of one line or many."},
                        {ARGUMENT_TIMEOUT, "timeout", timeout_help},
                        {ARGUMENT_CWD, "cwd", "The directory to start in, for this call only."},
                        {ARGUMENT_INPUT, "stdin", "Text for standard input, which is else empty."},
                    }},
    [TOOL_PYTHON] = {"execute_python",
                     "Run Python code in a sandbox",
                     {
                         {ARGUMENT_SOURCE, "code", "The program. Print what you want to see."},
                         {ARGUMENT_TIMEOUT, "timeout", timeout_help},
                     }},
    [TOOL_CHANGES] = {"show_changes", "Show the draft's changes"},
};

/* Which tools there are. */

static const char *offered_names(const struct toolbox *toolbox, struct arena *arena)
{
    string_list names = {0};
    for (enum tool tool = 0; tool < TOOL_COUNT; tool++)
        if (toolbox->offers[tool])
            *list_push(arena, &names) = tools[tool].name;
    return text_join(arena, &names, ", ");
}

bool toolbox_find(const struct toolbox *toolbox, const char *name, enum tool *tool,
                  struct error *error)
{
    for (*tool = 0; *tool < TOOL_COUNT; ++*tool)
        if (toolbox->offers[*tool] && same(name, tools[*tool].name))
            return true;
    scoped_arena scratch = {0};
    return fail(error, "there is no tool \"%.100s\"; the tools are %s", name,
                offered_names(toolbox, &scratch));
}

bool toolbox_fill(struct toolbox *toolbox, const struct plan *plan,
                  const struct invocation *invocation, struct arena *arena, struct error *error)
{
    const struct spec *spec = plan->spec;
    struct toolbox all = {plan, invocation, {[TOOL_SHELL] = true, [TOOL_PYTHON] = true}};
    all.offers[TOOL_CHANGES] = spec->draft != NULL;
    *toolbox = invocation->mcp.tools ? (struct toolbox){plan, invocation} : all;
    if (!invocation->mcp.tools)
        return true;

    string_list names = text_split(arena, invocation->mcp.tools, ", ");
    if (!names.count)
        return fail(error, "--tools names no tool; the tools are %s", offered_names(&all, arena));
    each (name, &names) {
        enum tool tool;
        if (!spec->draft && same(*name, tools[TOOL_CHANGES].name))
            return fail(error, "--tools: %s needs --draft NAME", *name);
        if (!toolbox_find(&all, *name, &tool, error))
            return fail_within(error, "--tools");
        toolbox->offers[tool] = true;
    }
    return true;
}

static json_t *input_schema(const struct tool_entry *entry)
{
    json_t *properties = json_object();
    for (const struct parameter *parameter = entry->parameters; parameter->name; parameter++) {
        const char *type = parameter->argument == ARGUMENT_TIMEOUT ? "number" : "string";
        json_object_set_new(
            properties, parameter->name,
            json_pack("{ss ss}", "type", type, "description", parameter->description));
    }
    const char *required = entry->parameters[0].name;
    return json_pack("{ss so so* sb}", "type", "object", "properties", properties, "required",
                     required ? json_pack("[s]", required) : NULL, "additionalProperties", false);
}

json_t *toolbox_list(const struct toolbox *toolbox, struct arena *arena)
{
    json_t *list = json_array();
    for (enum tool tool = 0; tool < TOOL_COUNT; tool++) {
        if (!toolbox->offers[tool])
            continue;
        json_t *description = json_text(describe_tool(toolbox, tool, arena));
        json_array_append_new(list, json_pack("{ss ss so so so}", "name", tools[tool].name, "title",
                                              tools[tool].title, "description", description,
                                              "inputSchema", input_schema(&tools[tool]),
                                              "annotations", describe_hints(toolbox->plan, tool)));
    }
    return list;
}

/* What they take. */

static bool read_string(const json_t *value, const char **text, struct error *error)
{
    *text = protocol_string(value);
    return *text || fail(error, "must be a string without NUL characters");
}

static bool read_timeout(const json_t *value, uint64_t *milliseconds, struct error *error)
{
    /* Models write "30" and "30s" too. */
    if (protocol_string(value))
        return parse_time(protocol_string(value), milliseconds, error) &&
               (*milliseconds || fail(error, "must be more than 0"));

    const double year = 365 * 24 * 3600, seconds = json_number_value(value);
    if (seconds <= 0)
        return fail(error, "must be a number of seconds, and more than 0");
    *milliseconds = (uint64_t)((seconds < year ? seconds : year) * 1000 + 0.5);
    *milliseconds += *milliseconds == 0;
    return true;
}

static bool read_argument(struct tool_use *use, enum argument argument, const json_t *value,
                          struct error *error)
{
    switch (argument) {
    case ARGUMENT_SOURCE:
        return read_string(value, &use->source, error);
    case ARGUMENT_TIMEOUT:
        return read_timeout(value, &use->timeout_ms, error);
    case ARGUMENT_CWD:
        return read_string(value, &use->cwd, error) &&
               (strlen(use->cwd) < PATH_MAX || fail(error, "must be under %d bytes", PATH_MAX));
    case ARGUMENT_INPUT:
        break;
    }
    use->input = json_string_value(value);
    use->input_size = json_string_length(value);
    return use->input || fail(error, "must be a string");
}

/* Ignoring an argument would let a model believe that it had its way. */
static bool refuse_argument(const struct tool_entry *entry, const char *name, struct error *error)
{
    scoped_arena scratch = {0};
    string_list known = {0};
    for (const struct parameter *parameter = entry->parameters; parameter->name; parameter++)
        *list_push(&scratch, &known) = parameter->name;
    return fail(error, "%s has no argument \"%.100s\"; it takes %s", entry->name, name,
                known.count ? text_join(&scratch, &known, ", ") : "none");
}

bool tool_read_arguments(struct tool_use *use, json_t *arguments, struct error *error)
{
    const struct tool_entry *entry = &tools[use->tool];
    for (void *at = json_object_iter(arguments); at; at = json_object_iter_next(arguments, at)) {
        const char *name = json_object_iter_key(at);
        const json_t *value = json_object_iter_value(at);
        const struct parameter *parameter = entry->parameters;
        while (parameter->name && !same(parameter->name, name))
            parameter++;
        if (!parameter->name)
            return refuse_argument(entry, name, error);
        if (!json_is_null(value) && !read_argument(use, parameter->argument, value, error))
            return fail_within(error, "the argument \"%s\"", name);
    }
    if (entry->parameters[0].name && !use->source)
        return fail(error, "%s needs the argument \"%s\"", entry->name, entry->parameters[0].name);
    return true;
}

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

bool tool_read_meta(struct tool_use *use, const json_t *meta, struct error *error)
{
    const json_t *most = json_object_get(meta, "hutch/maxOutput");
    use->max_output = (uint64_t)json_integer_value(most);
    if (most && (!use->max_output || use->max_output > GIB))
        return fail(error, "hutch/maxOutput must be a number of bytes, from 1 to 1G");

    use->input_is_base64 = use->input && json_is_true(json_object_get(meta, "hutch/stdinIsBase64"));
    if (!use->input_is_base64)
        return true;
    size_t digits = strspn(use->input, base64_digits), padding = strspn(use->input + digits, "=");
    bool is_valid = digits + padding == use->input_size && use->input_size % 4 == 0 && padding <= 2;
    use->input_size = digits;
    return is_valid || fail(error, "the argument \"stdin\" is not base64");
}

static void decode_input(struct tool_use *use, struct arena *arena)
{
    char *bytes = arena_alloc(arena, use->input_size);
    size_t size = 0;
    unsigned bits = 0;
    for (size_t i = 0; i < use->input_size; i++) {
        bits = bits << 6 | (unsigned)(strchr(base64_digits, use->input[i]) - base64_digits);
        if (i % 4)
            bytes[size++] = (char)(bits >> (6 - 2 * (i % 4)));
    }
    use->input = bytes;
    use->input_size = size;
}

/* The command that each call becomes. */

string_list tool_command(const struct toolbox *toolbox, const struct tool_use *use,
                         struct arena *arena)
{
    const struct plan *plan = toolbox->plan;
    const char *const commands[TOOL_COUNT][7] = {
        /* Without the "--" a shell takes a command that starts with a dash for an option. */
        [TOOL_SHELL] = {plan->shell, "-c", "--", use->source},
        [TOOL_PYTHON] = {"python3", "-B", "-c", use->source},
        [TOOL_CHANGES] = {"hutch", "draft", "diff", plan->spec->draft, "--workspace",
                          plan->workspace},
    };
    string_list argv = {0};
    for (const char *const *word = commands[use->tool]; *word; word++)
        *list_push(arena, &argv) = *word;

    /* A diff shows the host's side of a file, so it has to know what the model must not see. */
    each (rule, &plan->spec->paths) {
        if (use->tool == TOOL_CHANGES && rule->access == ACCESS_HIDE) {
            const char *option = arena_printf(arena, "--hide=%s", rule->path);
            *list_push(arena, &argv) = option;
        }
    }
    return argv;
}

/* A file in memory needs no feeding, unlike a pipe. It is sealed so that it cannot grow. */
static bool give_file(struct stream *stream, const char *bytes, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    *stream = (struct stream){ROUTE_DIRECT, fd};
    return fd >= 0 && write_all(fd, bytes, size) && lseek(fd, 0, SEEK_SET) == 0 &&
           fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) == 0;
}

/* These stand in for a source that is too long for an argument: they read it and close it. */
static const char *const loaders[TOOL_COUNT] = {
    [TOOL_SHELL] = "eval \"$(cat <&3 || echo exit 126)\" 3<&-",
    [TOOL_PYTHON] = "exec(compile((lambda file: (file.read(), file.close())[0])"
                    "(open(3, encoding='utf-8')), '<string>', 'exec'))",
};

static uint64_t allowed_timeout(uint64_t asked, uint64_t limit, struct result *result)
{
    if (limit && asked > limit)
        result_note(result, "A call cannot raise the timeout, which is %s.",
                    format_time(result->arena, limit));
    return asked && (!limit || asked < limit) ? asked : limit;
}

bool tool_prepare_job(const struct toolbox *toolbox, const struct tool_use *use, struct job *job,
                      struct error *error)
{
    size_t size = use->source ? strlen(use->source) : 0;
    struct tool_use passed = *use;
    passed.source = size > MAX_JOB_WORD ? loaders[use->tool] : use->source;
    job->argv = tool_command(toolbox, &passed, job->result.arena);
    job->cwd = use->cwd ? use->cwd : "";
    job->timeout_ms =
        allowed_timeout(use->timeout_ms, toolbox->plan->limits.timeout_ms, &job->result);

    /* A profile's cap is there to spare a model. Only a flag caps a program's data too. */
    if (spec_origin(toolbox->plan->spec, "max-output").kind != ORIGIN_FLAG)
        job->streams[1].limit = job->streams[2].limit = use->max_output;

    scoped_arena scratch = {0};
    if (use->input_is_base64)
        decode_input(&passed, &scratch);
    if (size > MAX_JOB_WORD && !give_file(&job->streams[SCRIPT_FD], use->source, size))
        return fail_errno(error, "store the source");
    if (use->input && !give_file(&job->streams[0], passed.input, passed.input_size))
        return fail_errno(error, "store the input");
    return true;
}
