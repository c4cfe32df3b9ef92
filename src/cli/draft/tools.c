/* What git is asked: which files are ignored, which have moved, and how they differ. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/path.h"
#include "base/table.h"
#include "cli/draft/stage.h"
#include "store/draft/patch.h"

/* Outside a repository, an empty one makes git read the .gitignore files all the same. */
#define IN_REPOSITORY                                                                              \
    "command -v git >/dev/null || exit 0\n"                                                        \
    "git rev-parse --git-dir >/dev/null 2>&1 || {\n"                                               \
    "    export GIT_DIR=/tmp/git GIT_WORK_TREE=$PWD; git init -q --template= || exit 2; }\n"

/* With the index, check-ignore would walk all of it for each path. */
static const char ignored_script[] =
    IN_REPOSITORY "exec git check-ignore --no-index --stdin -z <" STAGE "/paths";
static const char tracked_script[] =
    IN_REPOSITORY "exec git -c core.fsmonitor= ls-files -z --cached";
static const char moves_script[] =
    IN_STAGE "command -v git >/dev/null || exit 0\n"
             "exec git diff --no-index --find-renames --diff-filter=R --name-status a b";
static const char diff_script[] = IN_STAGE
    "command -v git >/dev/null || exec diff -ruN a b\n"
    "echo '*.text diff' >/tmp/attributes\n"
    "exec git -c core.attributesFile=/tmp/attributes diff --no-index --binary --no-renames a b";

static bool ask_git(struct draft_request *request, const char *script, const struct stage *stage,
                    record_list *answers)
{
    struct captured output;
    if (!stage_run(stage, request, script, true, &output))
        return fail_within(&request->error, "cannot ask git which files are ignored");

    string_list paths = {0};
    const char *text = output.bytes;
    for (const char *path = text; path < text + output.size; path += strlen(path) + 1)
        *list_push(request->arena, &paths) = path;
    records_add(answers, request->arena, &paths, 0);
    return true;
}

/*
 * The path to ask about, for each change; NULL for none. "./" keeps a colon from being magic. Git
 * refuses a path beyond a link, so all in a directory that replaces a file or a link is asked about
 * by that directory's name. So is a path that would be too long for git.
 */
static const char **questions_for(const struct changes *changes, struct arena *arena)
{
    const char **questions = arena_alloc(arena, changes->list.count * sizeof *questions);
    for (size_t i = 0; i < changes->list.count; i++) {
        const struct change *change = &changes->list.items[i];
        if (questions[i] || change->class != CHANGE_ORDINARY || change->implied)
            continue;
        bool is_dir = S_ISDIR(change->before.mode ? change->before.mode : change->after.mode);
        const char *path = change->path;
        if (strlen(path) > PATH_MAX / 2)
            questions[i] = arena_printf(
                arena, "./%s/", path_parent(arena, arena_strndup(arena, path, PATH_MAX / 2)));
        else
            questions[i] = arena_printf(arena, "./%s%s", path, is_dir ? "/" : "");
        for (size_t inner = 1; !is_dir && inner <= change->inner; inner++)
            questions[i + inner] = questions[i];
    }
    return questions;
}

/* Git would wait for good to open a .gitignore that is a FIFO. */
static void mask_fifos(struct stage *stage, struct view *view, const char *question,
                       struct table *seen)
{
    for (const char *slash = question + 1; slash; slash = strchr(slash + 1, '/')) {
        const char *path =
            arena_printf(view->arena, "%.*s.gitignore", (int)(slash - question - 1), question + 2);
        struct stat status;
        if (table_add(view->arena, seen, path) && side_look(&view->host, path, &status) &&
            S_ISFIFO(status.st_mode))
            *list_push(view->arena, &stage->masked) = path;
    }
}

bool find_ignored(struct draft_request *request, struct changes *changes, struct view *view)
{
    const char **questions = questions_for(changes, request->arena);
    struct buffer asked = {.arena = request->arena};
    for (size_t i = 0; i < changes->list.count; i++)
        if (questions[i])
            buffer_add(&asked, questions[i], strlen(questions[i]) + 1);
    if (!asked.size)
        return true;

    scoped_stage stage;
    if (!stage_make(&stage, request) ||
        !stage_write(&stage, "paths", asked.bytes, asked.size, &request->error))
        return false;
    struct table seen = {0};
    for (size_t i = 0; i < changes->list.count; i++)
        if (questions[i])
            mask_fifos(&stage, view, questions[i], &seen);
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

typedef LIST(struct change *) change_list;

/*
 * Git first tries the files that have the same name, which is what makes a large move quick. So
 * each is staged as a/aINDEX/NUMBER or b/bINDEX/NUMBER, where the number stands for the name.
 */
static bool stage_ends(const struct stage *stage, struct view *view, const change_list *ends,
                       char letter, struct table *names)
{
    uint64_t total = 0;
    each (end, ends) {
        const char *path = (*end)->path;
        if ((total += (*end)->before.size + (*end)->after.size) > MOST_DIFFED)
            break;
        if (!table_get(names, path_name(path)))
            table_put(view->arena, names, path_name(path),
                      arena_printf(view->arena, "%zu", names->count));
        const char *folder =
            arena_printf(view->arena, "%c/%c%td", letter, letter, end - ends->items);
        if (mkdirat(stage->dir, folder, 0755) < 0 ||
            (!stage_file(letter == 'a' ? &view->host : &view->files, path, S_IFREG, stage->dir,
                         path_join(view->arena, folder, table_get(names, path_name(path)))) &&
             errno != ENOENT))
            return false;
    }
    return true;
}

static bool is_comparable(const struct entry *entry)
{
    return S_ISREG(entry->mode) && entry->size && entry->size <= LARGEST_MERGED;
}

/* Among very many ignored files, a moved one is looked for only under its old name. */
static void list_ends(struct draft_request *request, struct changes *changes, change_list *sources,
                      change_list *targets)
{
    enum { MOST_IGNORED_TRIED = 500 };
    struct table names = {0};
    size_t ignored = 0;
    each (change, &changes->list) {
        ignored += change->class == CHANGE_IGNORED && change->after.mode;
        if (may_have_moved(change, request->invocation.draft.ignored && request->paths.count) &&
            !change->secret && is_comparable(&change->before) && !is_blob(change->after.mode)) {
            *list_push(request->arena, sources) = change;
            table_add(request->arena, &names, path_name(change->path));
        }
    }
    each (change, &changes->list)
        if (may_have_arrived(change) && is_comparable(&change->after) &&
            (change->class != CHANGE_IGNORED || ignored <= MOST_IGNORED_TRIED ||
             table_get(&names, path_name(change->path))))
            *list_push(request->arena, targets) = change;
}

bool find_edited_moves(struct draft_request *request, struct changes *changes, struct view *view)
{
    change_list sources = {0}, targets = {0};
    list_ends(request, changes, &sources, &targets);
    /* Where both halves are applied anyway, only a diff or a merge needs to know of a move. */
    bool matters = request->is_diff || request->paths.count || request->invocation.draft.merge;
    each (change, &changes->list)
        matters |= change->class == CHANGE_HELD || change->class == CHANGE_IGNORED;
    if (!matters || !sources.count || !targets.count)
        return true;

    scoped_stage stage;
    struct table names = {0};
    struct captured output;
    if (!stage_make(&stage, request))
        return false;
    if (!stage_ends(&stage, view, &sources, 'a', &names) ||
        !stage_ends(&stage, view, &targets, 'b', &names))
        return fail_errno(&request->error, "copy files to %s", stage.path);
    if (!stage_run(&stage, request, moves_script, false, &output))
        return fail_within(&request->error, "cannot ask git which files have moved");

    string_list lines = text_split(request->arena, output.bytes, "\n");
    each (line, &lines) {
        const char *old = strstr(*line, "\ta/a"), *new = strstr(*line, "\tb/b");
        size_t from = old ? strtoul(old + 4, NULL, 10) : SIZE_MAX,
               to = new ? strtoul(new + 4, NULL, 10) : SIZE_MAX;
        if (from < sources.count && to < targets.count && !sources.items[from]->moved_to &&
            !targets.items[to]->moved_from)
            change_pair(sources.items[from], targets.items[to]);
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
    if (!stage_run(&stage, request, diff_script, false, &output))
        return fail_within(&request->error, "cannot compare the files with git or diff");
    return hunks_parse(changes, request->arena, output.bytes, output.size, &request->error);
}
