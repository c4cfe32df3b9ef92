#include "mcp/command.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/minmax.h"
#include "base/path.h"
#include "live/live.h"
#include "mcp/base64.h"
#include "sandbox/init/file_tool.h"
#include "spec/units.h"

/* A model reads a file on purpose, so it gets this much even where a command's output is cut. */
enum { PAGE_BYTES = 32000 };

static const char *digits(struct arena *arena, uint64_t number)
{
    return arena_printf(arena, "%" PRIu64, number);
}

static uint64_t page_bytes(const struct spec *spec)
{
    bool is_set = spec_origin(spec, "max-output").kind == ORIGIN_FLAG;
    return is_set ? MIN(capture_limit(spec), MAX_PICTURE) : PAGE_BYTES;
}

/* A diff shows the host's side of a file, so it has to know what the model must not see. */
static void add_diff_arguments(string_list *argv, const struct toolbox *toolbox,
                               const struct tool_use *use, struct arena *arena)
{
    const struct plan *plan = toolbox->plan;
    string_list hidden = toolbox->joined ? toolbox->joined->hidden : live_hidden(plan->spec, arena);
    each (path, &hidden)
        *list_push(arena, argv) = arena_printf(arena, "--hide=%s", *path);
    if (use->stat)
        *list_push(arena, argv) = "--stat";
    for (size_t i = 0; i < json_array_size(use->paths); i++) {
        const char *given = json_string_value(json_array_get(use->paths, i));
        const char *path = path_clean(arena, path_join(arena, plan->cwd, given));
        const char *rest = path_below(path, plan->workspace_dest);
        *list_push(arena, argv) = rest ? path_join(arena, plan->workspace, rest) : path;
    }
}

string_list tool_command(const struct toolbox *toolbox, const struct tool_use *use,
                         struct arena *arena)
{
    const struct plan *plan = toolbox->plan;
    const char *const commands[TOOL_COUNT][7] = {
        /* Without the "--" a shell takes a command that starts with a dash for an option. */
        [TOOL_SHELL] = {tool_shell(toolbox), "-c", "--", use->source},
        [TOOL_PYTHON] = {"python3", "-B", "-c", use->source},
        [TOOL_CHANGES] = {"hutch", "draft", "diff", toolbox->draft, "--workspace",
                          toolbox->joined ? toolbox->joined->workspace : plan->workspace},
        [TOOL_JOB] = {"hutch:job", digits(arena, use->job), use->kill ? "kill" : "input",
                      use->input.at},
        [TOOL_READ] = {FILE_TOOL, "read", use->path, digits(arena, use->offset ?: 1),
                       digits(arena, use->limit ?: INT64_MAX),
                       digits(arena, page_bytes(plan->spec))},
        [TOOL_WRITE] = {FILE_TOOL, use->stale ? "keep" : "write", use->path, use->stale},
        [TOOL_EDIT] = {FILE_TOOL, "edit", use->path, digits(arena, use->old.size)},
    };
    string_list argv = {0};
    for (const char *const *word = commands[use->tool]; *word; word++)
        *list_push(arena, &argv) = *word;
    if (use->tool == TOOL_CHANGES)
        add_diff_arguments(&argv, toolbox, use, arena);
    return argv;
}

/* Unlike text_quote, this keeps to what every shell reads. */
static void add_quoted(struct buffer *out, const char *text)
{
    buffer_add_text(out, "'");
    for (const char *quote; (quote = strchr(text, '\'')); text = quote + 1)
        buffer_printf(out, "%.*s'\\''", (int)(quote - text), text);
    buffer_printf(out, "%s'", text);
}

/*
 * A named shell is a file inside, with the variables and directory that its last call left, and
 * under bash its functions too. No process waits between calls, so neither `exit` nor a timeout can
 * lose the shell. Of bash's variables, those that it starts with are kept only if they are
 * exported, since the likes of RANDOM must stay its own. All is on one line, which keeps the line
 * numbers of the command's errors right.
 */
static const char load_shell[] =
    "hutch_first=${BASH:+$(compgen -v)}; hutch_start=$PWD; hutch_path=$PATH; "
    "if [ -s \"$hutch_shell\" ]; then "
    /* A function that was defined under extglob cannot be read back without it. */
    "  { shopt -s extglob; . \"$hutch_shell\"; shopt -u extglob; } 2>/dev/null; "
    "  hutch_name=${OLDPWD-}; cd -- \"$PWD\" 2>/dev/null || hutch_gone=$PWD; OLDPWD=$hutch_name; "
    "fi; ";

/* A command that is meant for one directory may do harm in another. */
static const char check_directory[] =
    "if [ \"$hutch_gone\" ]; then "
    "  printf 'Nothing was run: the shell cannot enter %s again. Give the call a cwd.\\n' "
    "    \"$hutch_gone\" >&2; exit 1; "
    "fi; ";

/* The file is replaced whole or not at all. The call keeps its exit code, and traces none of it. */
#define SAVE_SHELL "{ set +aeux -- $?; } 2>/dev/null; hutch_save $1"
static const char save_shell[] =
    "hutch_save() { "
    "  [ \"$hutch_saved\" ] && return $1; hutch_saved=1; unset IFS; export PWD; "
    "  { export -p; printf 'umask '; umask; "
    "    for hutch_name in $hutch_first; do "
    "      declare -p $hutch_name >/dev/null || echo unset $hutch_name; "
    "    done; "
    "    for hutch_name in ${hutch_first:+$(compgen -v)}; do "
    "      case $hutch_name in hutch_*|BASH_*|FUNCNAME|PIPESTATUS) continue; esac; "
    "      case $'\\n'$hutch_first$'\\n' in *$'\\n'$hutch_name$'\\n'*) continue; esac; "
    "      declare -p $hutch_name; "
    "    done; "
    "    ${hutch_first:+declare -f}; echo; "
    "  } 2>/dev/null >|\"$hutch_shell~\" && "
    "    PATH=$hutch_path:/usr/bin:/bin command mv -f \"$hutch_shell~\" \"$hutch_shell\" || "
    "    echo 'The shell was not saved in /tmp, so it stays as it was before this call.' >&2; "
    "  return $1; "
    "}; "
    "trap '" SAVE_SHELL "' EXIT; ";

static const char *in_named_shell(const struct tool_use *use, const string_list *env,
                                  struct arena *arena)
{
    struct buffer out = {arena};
    buffer_printf(&out, "hutch_shell='/tmp/.hutch-shell-%s'; %s%s%s", use->shell, load_shell,
                  use->cwd ? "" : check_directory, use->in_background ? "" : save_shell);
    each (variable, env) {
        buffer_add_text(&out, "export ");
        add_quoted(&out, *variable);
        buffer_add_text(&out, "; ");
    }
    if (use->cwd) {
        buffer_add_text(&out, *use->cwd == '/' ? "cd " : "cd \"$hutch_start\"/");
        add_quoted(&out, use->cwd);
        buffer_add_text(&out, " || exit; ");
    }
    buffer_add_text(&out, "eval ");
    add_quoted(&out, arena_printf(arena, " %s", use->source));
    /* The command may have set a trap of its own. */
    buffer_add_text(&out, use->in_background ? "" : "; " SAVE_SHELL);
    return out.bytes;
}

/* A file in memory needs no feeding, unlike a pipe. It is sealed so that it cannot grow. */
static bool give_file(struct stream *stream, struct bytes first, struct bytes second)
{
    int fd = memfd_create("input", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    *stream = (struct stream){ROUTE_DIRECT, fd};
    return fd >= 0 && write_all(fd, first.at, first.size) &&
           write_all(fd, second.at, second.size) && lseek(fd, 0, SEEK_SET) == 0 &&
           fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) == 0;
}

static bool give_input(const struct tool_use *use, struct stream *stream)
{
    scoped_arena scratch = {0};
    struct buffer decoded = {&scratch};
    if (use->input_is_base64)
        base64_decode(&decoded, use->input.at, use->input.size);
    return give_file(stream, use->tool == TOOL_EDIT ? use->old : (struct bytes){0},
                     use->input_is_base64 ? (struct bytes){decoded.bytes, decoded.size}
                                          : use->input);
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
    struct arena *arena = job->result.arena;
    const char *name;
    json_t *value;
    json_object_foreach(use->env, name, value)
    {
        *list_push(arena, &job->env) = arena_printf(arena, "%s=%s", name, json_string_value(value));
    }
    const char *source = use->shell ? in_named_shell(use, &job->env, arena) : use->source;
    size_t size = source ? strlen(source) : 0;
    struct tool_use passed = *use;
    passed.source = size > MAX_JOB_WORD ? loaders[use->tool] : source;
    job->argv = tool_command(toolbox, &passed, arena);
    job->cwd = use->cwd && !use->shell ? use->cwd : "";
    /* The limit is on how long a call takes. What a call leaves running has none, as with "&". */
    job->timeout_ms = allowed_timeout(
        use->timeout_ms, use->in_background ? 0 : toolbox->plan->limits.timeout_ms, &job->result);

    /* A profile's cap is there to spare a model. Only a flag caps a program's data too. */
    if (spec_origin(toolbox->plan->spec, "max-output").kind != ORIGIN_FLAG)
        job->streams[1].limit = job->streams[2].limit = use->max_output;
    if (is_file_tool(use->tool)) {
        job->streams[1].limit = MAX_PICTURE;
        job->streams[2].limit = 2 * PATH_MAX;
    }

    if (size > MAX_JOB_WORD &&
        !give_file(&job->streams[SCRIPT_FD], (struct bytes){source, size}, (struct bytes){0}))
        return fail_errno(error, "store the source");
    return !use->input.at || give_input(use, &job->streams[0]) ||
           fail_errno(error, "store the input");
}
