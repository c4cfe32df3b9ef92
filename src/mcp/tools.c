#include "mcp/tools.h"

#include <ctype.h>
#include <limits.h>

#include "mcp/base64.h"
#include "mcp/describe.h"
#include "mcp/protocol.h"
#include "report/report.h"
#include "spec/units.h"

enum kind {
    KIND_TEXT,
    KIND_PATH,
    KIND_NAME,
    KIND_BYTES,
    KIND_TIME,
    KIND_WAIT,
    KIND_COUNT,
    KIND_SWITCH,
    KIND_VARIABLES,
    KIND_PATHS
};

enum { MAX_PARAMETERS = 7, MAX_SHELL_NAME = 64 };

struct parameter {
    const char *name;
    enum kind kind;
    size_t offset; /* in a tool_use */
    const char *description;
    bool needs_lasting; /* so it is not there with --fresh */
};

#define AT(member) offsetof(struct tool_use, member)

static const char timeout_help[] = "Seconds after which the call is ended.";

/* clang-format off */
static const struct tool_entry {
    const char *name, *title;
    size_t required; /* that many of the parameters, from the first */
    struct parameter parameters[MAX_PARAMETERS + 1];
} tools[TOOL_COUNT] = {
    [TOOL_SHELL] = {"run_shell", "Run a shell command in a sandbox", 1, {
        {"command", KIND_TEXT, AT(source), "The shell command, of one line or many."},
        {"timeout", KIND_TIME, AT(timeout_ms), timeout_help},
        {"cwd", KIND_PATH, AT(cwd), "The directory to start in."},
        {"stdin", KIND_BYTES, AT(input), "Text for standard input, which is else empty."},
        {"env", KIND_VARIABLES, AT(env), "Variables to add."},
        {"shell", KIND_NAME, AT(shell), "Any name. cd and export last between calls that give it.", true},
        {"background", KIND_SWITCH, AT(in_background),
         "Return a job number at once, for a server or an interactive program. It gets a terminal.", true},
    }},
    [TOOL_PYTHON] = {"execute_python", "Run Python code in a sandbox", 1, {
        {"code", KIND_TEXT, AT(source), "The program. Print what you want to see."},
        {"timeout", KIND_TIME, AT(timeout_ms), timeout_help},
    }},
    [TOOL_CHANGES] = {"show_changes", "Show the draft's changes", 0, {
        {"paths", KIND_PATHS, AT(paths), "Only these files or folders."},
        {"stat", KIND_SWITCH, AT(stat), "Only one line for each file."},
    }},
    [TOOL_JOB] = {"job", "Follow or drive a background job", 1, {
        {"job", KIND_COUNT, AT(job), "Its number."},
        {"input", KIND_BYTES, AT(input), "Keys to type. End a line with \\n; \\u0003 is Ctrl-C, \\u0004 Ctrl-D."},
        {"wait", KIND_WAIT, AT(wait_ms), "Seconds to wait for it to end."},
        {"kill", KIND_SWITCH, AT(kill), "End it."},
    }},
    [TOOL_READ] = {"read_file", "Read a file in a sandbox", 1, {
        {"path", KIND_PATH, AT(path), "The file."},
        {"offset", KIND_COUNT, AT(offset), "The first line, counted from 1."},
        {"limit", KIND_COUNT, AT(limit), "How many lines."},
    }},
    [TOOL_WRITE] = {"write_file", "Write a file in a sandbox", 2, {
        {"path", KIND_PATH, AT(path), "The file."},
        {"content", KIND_BYTES, AT(input), "All of its text."},
    }},
    [TOOL_EDIT] = {"edit_file", "Edit a file in a sandbox", 3, {
        {"path", KIND_PATH, AT(path), "The file."},
        {"old", KIND_BYTES, AT(old), "Text that occurs exactly once."},
        {"new", KIND_BYTES, AT(input), "What takes its place."},
    }},
};
/* clang-format on */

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

bool toolbox_fill(struct toolbox *toolbox, struct arena *arena, struct error *error)
{
    const struct invocation *invocation = toolbox->invocation;
    toolbox->draft = toolbox->joined ? toolbox->joined->draft : toolbox->plan->spec->draft;
    struct toolbox all = *toolbox;
    for (enum tool tool = 0; tool < TOOL_COUNT; tool++)
        all.offers[tool] = true;
    all.offers[TOOL_CHANGES] = toolbox->draft != NULL;
    all.offers[TOOL_JOB] = !invocation->mcp.fresh;
    if (!invocation->mcp.tools)
        *toolbox = all;
    if (!invocation->mcp.tools)
        return true;

    string_list names = text_split(arena, invocation->mcp.tools, ", ");
    if (!names.count)
        return fail(error, "--tools names no tool; the tools are %s", offered_names(&all, arena));
    each (name, &names) {
        enum tool tool;
        if (!toolbox->draft && same(*name, tools[TOOL_CHANGES].name))
            return fail(error, "--tools: %s needs --draft NAME", *name);
        if (!toolbox_find(&all, *name, &tool, error))
            return fail_within(error, "--tools");
        toolbox->offers[tool] = true;
    }
    return true;
}

static bool is_offered(const struct toolbox *toolbox, const struct parameter *parameter)
{
    return parameter->offset == AT(in_background)
               ? toolbox->offers[TOOL_JOB]
               : !parameter->needs_lasting || !toolbox->invocation->mcp.fresh;
}

static json_t *schema_of(const struct parameter *parameter)
{
    static const char *const types[] = {
        [KIND_TIME] = "number",    [KIND_WAIT] = "number",      [KIND_COUNT] = "integer",
        [KIND_SWITCH] = "boolean", [KIND_VARIABLES] = "object", [KIND_PATHS] = "array"};
    enum kind kind = parameter->kind;
    json_t *schema = json_pack("{ss ss}", "type", types[kind] ?: "string", "description",
                               parameter->description);
    if (kind == KIND_VARIABLES || kind == KIND_PATHS)
        json_object_set_new(schema, kind == KIND_PATHS ? "items" : "additionalProperties",
                            json_pack("{ss}", "type", "string"));
    return schema;
}

static json_t *input_schema(const struct toolbox *toolbox, const struct tool_entry *entry)
{
    json_t *properties = json_object(), *required = entry->required ? json_array() : NULL;
    for (const struct parameter *parameter = entry->parameters; parameter->name; parameter++)
        if (is_offered(toolbox, parameter))
            json_object_set_new(properties, parameter->name, schema_of(parameter));
    for (size_t i = 0; i < entry->required; i++)
        json_array_append_new(required, json_string(entry->parameters[i].name));
    return json_pack("{ss so so* sb}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", false);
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
                                              "inputSchema", input_schema(toolbox, &tools[tool]),
                                              "annotations", describe_hints(toolbox, tool)));
    }
    return list;
}

/* What they take. */

static bool read_string(const json_t *value, const char **text, struct error *error)
{
    if (!(*text = protocol_string(value)))
        fail(error, "must be a string without NUL characters");
    return *text;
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

/* Models take it for a switch too. Many clients give up on a call after 60 seconds. */
static bool read_wait(const json_t *value, uint64_t *milliseconds, struct error *error)
{
    *milliseconds = json_is_true(value) ? 50 * 1000 : 0;
    return json_is_boolean(value) || (json_is_number(value) && !(json_number_value(value) > 0)) ||
           read_timeout(value, milliseconds, error);
}

static bool read_path(const json_t *value, const char **path, struct error *error)
{
    return read_string(value, path, error) &&
           (strlen(*path) < PATH_MAX || fail(error, "must be under %d bytes", PATH_MAX));
}

static bool is_made_of(const char *text, const char *others)
{
    while (isalnum((unsigned char)*text) || (*text && strchr(others, *text)))
        text++;
    return !*text;
}

static bool read_name(const json_t *value, const char **name, struct error *error)
{
    return read_string(value, name, error) &&
           ((**name && strlen(*name) <= MAX_SHELL_NAME && is_made_of(*name, "._- ")) ||
            fail(error, "must be 1 to %d letters, digits, spaces or . _ -", MAX_SHELL_NAME));
}

static bool read_count(const json_t *value, uint64_t *count, struct error *error)
{
    if (protocol_string(value) && text_to_number(protocol_string(value), INT64_MAX, count))
        return true;
    *count = (uint64_t)json_integer_value(value);
    return (json_is_integer(value) && *count <= INT64_MAX) ||
           fail(error, "must be a whole number, and not negative");
}

static bool check_variables(json_t *object, struct error *error)
{
    if (!json_is_object(object))
        return fail(error, "must be an object of names and strings");
    const char *name, *text;
    json_t *value;
    json_object_foreach(object, name, value)
    {
        if (!*name || isdigit((unsigned char)*name) || !is_made_of(name, "_"))
            return fail(error, "\"%.100s\" is not the name of a variable", name);
        if (!read_string(value, &text, error))
            return fail_within(error, "%.100s", name);
        if (strlen(name) + strlen(text) > MAX_JOB_WORD)
            return fail(error, "%.100s must be under %d bytes", name, MAX_JOB_WORD);
    }
    return true;
}

static bool check_paths(const json_t *array, struct error *error)
{
    const char *path;
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!read_path(json_array_get(array, i), &path, error))
            return fail_within(error, "each path");
    return json_is_array(array) || fail(error, "must be an array of paths");
}

static bool read_argument(struct tool_use *use, const struct parameter *parameter, json_t *value,
                          struct error *error)
{
    void *member = (char *)use + parameter->offset;
    switch (parameter->kind) {
    case KIND_TEXT:
        return read_string(value, member, error);
    case KIND_PATH:
        return read_path(value, member, error);
    case KIND_NAME:
        return read_name(value, member, error);
    case KIND_TIME:
        return read_timeout(value, member, error);
    case KIND_WAIT:
        return read_wait(value, member, error);
    case KIND_COUNT:
        return read_count(value, member, error);
    case KIND_SWITCH:
        *(bool *)member = json_is_true(value);
        return json_is_boolean(value) || fail(error, "must be true or false");
    case KIND_VARIABLES:
        return check_variables(use->env = value, error);
    case KIND_PATHS:
        return check_paths(use->paths = value, error);
    case KIND_BYTES:
        break;
    }
    *(struct bytes *)member = (struct bytes){json_string_value(value), json_string_length(value)};
    return json_is_string(value) || fail(error, "must be a string");
}

/* Ignoring an argument would let a model believe that it had its way. */
static bool refuse_argument(const struct toolbox *toolbox, const struct tool_entry *entry,
                            const char *name, struct error *error)
{
    scoped_arena scratch = {0};
    string_list known = {0};
    for (const struct parameter *parameter = entry->parameters; parameter->name; parameter++)
        if (is_offered(toolbox, parameter))
            *list_push(&scratch, &known) = parameter->name;
    return fail(error, "%s has no argument \"%.100s\"; it takes %s", entry->name, name,
                text_join(&scratch, &known, ", "));
}

bool tool_read_arguments(const struct toolbox *toolbox, struct tool_use *use, json_t *arguments,
                         struct error *error)
{
    const struct tool_entry *entry = &tools[use->tool];
    for (void *at = json_object_iter(arguments); at; at = json_object_iter_next(arguments, at)) {
        const char *name = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        const struct parameter *parameter = entry->parameters;
        while (parameter->name && !same(parameter->name, name))
            parameter++;
        if (!parameter->name || !is_offered(toolbox, parameter))
            return refuse_argument(toolbox, entry, name, error);
        if (!json_is_null(value) && !read_argument(use, parameter, value, error))
            return fail_within(error, "the argument \"%s\"", name);
    }
    for (size_t i = 0; i < entry->required; i++) {
        const json_t *value = json_object_get(arguments, entry->parameters[i].name);
        if (!value || json_is_null(value))
            return fail(error, "%s needs the argument \"%s\"", entry->name,
                        entry->parameters[i].name);
    }
    return use->tool != TOOL_EDIT || use->old.size || fail(error, "the argument \"old\" is empty");
}

bool tool_read_meta(struct tool_use *use, const json_t *meta, struct error *error)
{
    const json_t *most = json_object_get(meta, "hutch/maxOutput");
    use->max_output = (uint64_t)json_integer_value(most);
    if (most && (!use->max_output || use->max_output > GIB))
        return fail(error, "hutch/maxOutput must be a number of bytes, from 1 to 1G");

    json_t *token = json_object_get(meta, "progressToken");
    use->progress_token = json_is_string(token) || json_is_integer(token) ? token : NULL;

    use->input_is_base64 =
        use->input.at && json_is_true(json_object_get(meta, "hutch/stdinIsBase64"));
    if (!use->input_is_base64)
        return true;
    size_t digits = strspn(use->input.at, base64_digits),
           padding = strspn(use->input.at + digits, "=");
    bool is_valid = digits + padding == use->input.size && use->input.size % 4 == 0 && padding <= 2;
    use->input.size = digits;
    return is_valid || fail(error, "the argument \"stdin\" is not base64");
}
