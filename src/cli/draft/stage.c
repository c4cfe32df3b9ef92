#include "cli/draft/stage.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/workspace.h"
#include "supervise/run.h"

/* Git waits for good if one of its own files is a FIFO. */
enum { LONGEST_QUESTION_MS = 60 * 1000 };

void stage_remove(struct stage *stage)
{
    fd_close(&stage->dir);
    if (stage->outer)
        remove_all(AT_FDCWD, stage->outer);
    sigprocmask(SIG_SETMASK, &stage->signals, NULL);
}

bool stage_make(struct stage *stage, struct draft_request *request)
{
    const char *tmp = getenv("TMPDIR");
    tmp = real_path(request->arena, tmp && *tmp ? tmp : "/tmp");
    char *outer = arena_printf(request->arena, "%s/hutch-draft-XXXXXX", tmp ? tmp : "/tmp");
    sigset_t all;
    sigfillset(&all);
    *stage = (struct stage){.dir = -1};
    sigprocmask(SIG_BLOCK, &all, &stage->signals);
    stage->outer = mkdtemp(outer);
    stage->path = path_join(request->arena, outer, "stage");
    if (stage->outer && mkdir(stage->path, 0755) == 0)
        stage->dir = open(stage->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (stage->dir >= 0 && mkdirat(stage->dir, "a", 0755) == 0 &&
        mkdirat(stage->dir, "b", 0755) == 0)
        return true;
    fail_errno(&request->error, "make a temporary folder in %s", tmp ? tmp : "/tmp");
    return fail_hint(&request->error, "TMPDIR can name another place");
}

bool stage_write(const struct stage *stage, const char *name, const char *bytes, size_t size,
                 struct error *error)
{
    scoped_fd file = openat(stage->dir, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    return (file >= 0 && write_all(file, bytes, size)) ||
           fail_errno(error, "write to %s", stage->path);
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

/*
 * An answer with a gap would hide changes, so it is whole or an error. The room for it is reserved
 * at once, which `ulimit -v` counts, and so a long one takes a second attempt.
 */
static bool run_whole(struct spec spec, const char *script, struct result *result,
                      struct error *error)
{
    const char *words[] = {"/bin/sh", "-c", script};
    *result = (struct result){.arena = result->arena};
    run_command(&(struct invocation){spec, {{words, COUNT(words)}}}, STREAMS_CAPTURED, result);
    if (!result->out.truncated)
        return true;
    if (result->out.written > GIB)
        return fail(error, "its answer has more than 1G");
    spec.max_output = result->out.written;
    return run_whole(spec, script, result, error);
}

/* Both programs exit with 1 for one of their answers. */
bool stage_run(const struct stage *stage, struct draft_request *request, const char *script,
               bool in_workspace, struct captured *output)
{
    struct arena *arena = request->arena;
    const struct origin origin = {.label = "hutch draft"};
    const char *top = top_of_rules(&request->plan);
    struct spec spec = {
        .no_workspace = !in_workspace, .toolchains = TOOLCHAINS_AUTO, .max_output = 16 * MIB};
    *list_push(arena, &spec.env) = (struct rule){"LC_ALL=C", origin};
    *list_push(arena, &spec.paths) = (struct path_rule){ACCESS_RO, stage->path, STAGE, origin};
    if (in_workspace) {
        spec.workspace = (struct path_rule){ACCESS_RW, top, NULL, origin};
        spec.chdir = request->plan.workspace;
        *list_push(arena, &spec.paths) = (struct path_rule){ACCESS_RO, top, NULL, origin};
        spec.limits.timeout_ms = LONGEST_QUESTION_MS;
    }
    if (stage->masked.count && !stage_write(stage, "empty", "", 0, &request->error))
        return false;
    each (path, &stage->masked)
        *list_push(arena, &spec.paths) =
            (struct path_rule){ACCESS_RO, path_join(arena, stage->path, "empty"),
                               path_join(arena, request->plan.workspace, *path), origin};

    struct result result = {.arena = arena};
    if (!run_whole(spec, script, &result, &request->error))
        return false;
    *output = result.out;
    output->bytes = arena_strndup(arena, output->size ? output->bytes : "", output->size);
    if (result.status == STATUS_EXITED && result.exit_code <= 1)
        return true;
    if (result.status != STATUS_EXITED || !result.err.size)
        return fail(&request->error, "%s", result.message ? result.message : "it failed");
    return fail(&request->error, "%s",
                text_trim(arena_strndup(arena, result.err.bytes, result.err.size)));
}
