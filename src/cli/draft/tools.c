/* Git and diff read files that a command wrote, so they run in a sandbox of their own. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/draft/draft.h"
#include "plan/workspace.h"
#include "store/draft/patch.h"
#include "supervise/run.h"

#define STAGE "/hutch-draft"

/* Outside a repository, an empty one makes git read the .gitignore files all the same. */
#define IN_REPOSITORY                                                                              \
    "command -v git >/dev/null || exit 0\n"                                                        \
    "git rev-parse --git-dir >/dev/null 2>&1 || {\n"                                               \
    "    export GIT_DIR=/tmp/git GIT_WORK_TREE=$PWD; git init -q --template= || exit 2; }\n"

/* With the index, check-ignore would walk all of it for each path. */
static const char ignored_script[] =
    IN_REPOSITORY "exec git check-ignore --no-index --stdin -z <" STAGE "/paths";
static const char tracked_script[] =
    IN_REPOSITORY "exec git -c core.fsmonitor= ls-files -z --cached --ignored --exclude-standard";
static const char diff_script[] =
    "cd " STAGE " || exit 2\n"
    "command -v git >/dev/null || exec diff -ruN a b\n"
    "export GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null GIT_ATTR_NOSYSTEM=1\n"
    "exec git diff --no-index --binary --no-renames a b";

/*
 * A folder that the sandbox can read whoever it runs as, inside one that nobody else can enter.
 * While it exists, signals wait, so that Ctrl-C leaves no copies of the user's files behind.
 */
struct stage {
    const char *outer, *path;
    int dir;
    sigset_t signals;
};

static void stage_remove(struct stage *stage)
{
    fd_close(&stage->dir);
    if (stage->outer)
        remove_all(AT_FDCWD, stage->outer);
    sigprocmask(SIG_SETMASK, &stage->signals, NULL);
}

#define scoped_stage __attribute__((cleanup(stage_remove))) struct stage

static bool stage_make(struct stage *stage, struct draft_request *request)
{
    const char *tmp = getenv("TMPDIR");
    tmp = real_path(request->arena, tmp && *tmp ? tmp : "/tmp");
    char *outer = arena_printf(request->arena, "%s/hutch-draft-XXXXXX", tmp ? tmp : "/tmp");
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &stage->signals);
    stage->dir = -1;
    stage->outer = mkdtemp(outer);
    stage->path = path_join(request->arena, outer, "stage");
    if (stage->outer && mkdir(stage->path, 0755) == 0)
        stage->dir = open(stage->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (stage->dir >= 0)
        return true;
    fail_errno(&request->error, "make a temporary folder in %s", tmp ? tmp : "/tmp");
    return fail_hint(&request->error, "TMPDIR can name another place");
}

/* The rules of a repository's upper folders hold for a workspace below them. */
static const char *top_of_rules(const struct plan *plan)
{
    const char *top = NULL;
    each (repository, &plan->git->repositories) {
        const char *candidate = (*repository)->top;
        if (path_within(plan->workspace, candidate) && !path_within(plan->caller.home, candidate) &&
            (!top || path_within(candidate, top)))
            top = candidate;
    }
    return top ? top : plan->workspace;
}

/* Both programs exit with 1 for one of their answers. */
static bool run_script(struct draft_request *request, const char *script, const struct stage *stage,
                       bool in_workspace, struct captured *output)
{
    struct arena *arena = request->arena;
    const struct origin origin = {.label = "hutch draft"};
    const char *top = top_of_rules(&request->plan);
    const char *words[] = {"/bin/sh", "-c", script};
    struct spec spec = {.no_workspace = !in_workspace, .toolchains = TOOLCHAINS_AUTO};
    *list_push(arena, &spec.env) = (struct rule){"LC_ALL=C", origin};
    *list_push(arena, &spec.paths) = (struct path_rule){ACCESS_RO, stage->path, STAGE, origin};
    if (in_workspace) {
        spec.workspace = (struct path_rule){ACCESS_RW, top, NULL, origin};
        spec.chdir = request->plan.workspace;
        *list_push(arena, &spec.paths) = (struct path_rule){ACCESS_RO, top, NULL, origin};
    }

    struct result result = {.arena = arena};
    run_command(&(struct invocation){spec, {{words, COUNT(words)}}}, STREAMS_CAPTURED, &result);
    *output = result.out;
    if (result.status == STATUS_EXITED && result.exit_code <= 1)
        return true;
    if (result.status != STATUS_EXITED || !result.err.size)
        return fail(&request->error, "%s", result.message ? result.message : "it failed");
    return fail(&request->error, "%s",
                text_trim(arena_strndup(arena, result.err.bytes, result.err.size)));
}

static bool ask_git(struct draft_request *request, const char *script, const struct stage *stage,
                    record_list *answers)
{
    struct captured output;
    if (!run_script(request, script, stage, true, &output))
        return fail_within(&request->error, "cannot ask git which files are ignored");

    string_list paths = {0};
    const char *text = arena_strndup(request->arena, output.bytes, output.size);
    for (const char *path = text; path < text + output.size; path += strlen(path) + 1)
        *list_push(request->arena, &paths) = path;
    records_add(answers, request->arena, &paths, 0);
    return true;
}

/*
 * The path to ask about, for each change; NULL for none. "./" keeps a colon from being magic. Git
 * refuses a path beyond a link, so all in a directory that replaces a file or a link is asked about
 * by that directory's name.
 */
static const char **questions_for(const struct changes *changes, struct arena *arena)
{
    const char **questions = arena_alloc(arena, changes->list.count * sizeof *questions);
    for (size_t i = 0; i < changes->list.count; i++) {
        const struct change *change = &changes->list.items[i];
        if (questions[i] || change->class != CHANGE_ORDINARY || change->implied)
            continue;
        bool is_dir = S_ISDIR(change->before.mode ? change->before.mode : change->after.mode);
        questions[i] = arena_printf(arena, "./%s%s", change->path, is_dir ? "/" : "");
        for (size_t inner = 1; !is_dir && inner <= change->inner; inner++)
            questions[i + inner] = questions[i];
    }
    return questions;
}

bool find_ignored(struct draft_request *request, struct changes *changes)
{
    const char **questions = questions_for(changes, request->arena);
    struct buffer asked = {.arena = request->arena};
    for (size_t i = 0; i < changes->list.count; i++)
        if (questions[i])
            buffer_add(&asked, questions[i], strlen(questions[i]) + 1);
    if (!asked.size)
        return true;

    scoped_stage stage;
    if (!stage_make(&stage, request))
        return false;
    scoped_fd file = openat(stage.dir, "paths", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (file < 0 || !write_all(file, asked.bytes, asked.size))
        return fail_errno(&request->error, "write to %s", stage.path);
    record_list ignored = {0}, tracked = {0};
    if (!ask_git(request, ignored_script, &stage, &ignored))
        return false;

    bool asked_index = false;
    for (size_t i = 0; i < changes->list.count; i++) {
        struct change *change = &changes->list.items[i];
        if (change->class != CHANGE_ORDINARY || !questions[i] ||
            !records_find(&ignored, questions[i]))
            continue;
        /* No rule covers a tracked file. The index may be large, so it is read only if need be. */
        if (change->before.mode && !asked_index &&
            !ask_git(request, tracked_script, &stage, &tracked))
            return false;
        asked_index = asked_index || change->before.mode;
        if (!records_enclose(&tracked, change->path))
            change->class = CHANGE_IGNORED;
    }
    return true;
}

bool find_hunks(struct draft_request *request, struct changes *changes, struct view *view)
{
    bool any = false;
    each (change, &changes->list)
        any = any || change->selected;
    if (!any)
        return true;

    scoped_stage stage;
    struct captured output;
    if (!stage_make(&stage, request) || !hunks_stage(changes, view, stage.dir, &request->error))
        return false;
    if (!run_script(request, diff_script, &stage, false, &output))
        return fail_within(&request->error, "cannot compare the files with git or diff");
    return hunks_parse(changes, request->arena, output.size ? output.bytes : "", output.size,
                       &request->error);
}
