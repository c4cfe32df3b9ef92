/* apply --merge: a text file that both sides changed, where the edits do not overlap. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/draft/stage.h"
#include "store/draft/patch.h"

/* For each file in a folder of the stage on which `command` succeeds: "NUMBER SIZE\n" and its
 * output. */
#define FOR_EACH(folder, command)                                                                  \
    "for file in " STAGE "/" folder "/*; do n=${file##*/}\n" command                               \
    " >/tmp/out 2>/dev/null && echo $n $(wc -c </tmp/out) && cat /tmp/out; done; true"

static const char history_script[] = FOR_EACH("questions", "git cat-file blob \"$(cat $file)\"");
static const char merge_script[] =
    IN_STAGE FOR_EACH("originals", "git merge-file -p a/$n $file b/$n");

static bool ask(struct draft_request *request, const struct stage *stage, const char *script,
                merge_list *merges)
{
    struct captured output;
    if (!stage_run(stage, request, script, script == history_script, &output))
        return fail_within(&request->error, "cannot merge with git");
    for (char *at = (char *)output.bytes, *end = at + output.size; at < end;) {
        size_t number = strtoul(at, &at, 10), size = strtoul(at, &at, 10);
        if (number >= merges->count || *at++ != '\n' || size > (size_t)(end - at))
            return fail(&request->error, "cannot merge, because git's output makes no sense");
        merges->items[number].text = at;
        merges->items[number].size = size;
        at += size;
    }
    return true;
}

/* The mode of the merged file, or 0 if the two cannot be merged. */
static mode_t merged_mode(const struct change *change, const struct change *target,
                          const struct record *base)
{
    mode_t theirs = change->before.mode, ours = target->after.mode;
    if (!base || !S_ISREG(base->mode) || !S_ISREG(theirs) || !S_ISREG(ours) || change->secret ||
        target->secret || change->unseen || in_git_folder(change->path) ||
        change->before.size > LARGEST_MERGED || target->after.size > LARGEST_MERGED)
        return 0;
    if (ours == theirs || base->flags & RECORD_STALE)
        return ours == theirs ? ours : 0;
    return ours == base->mode ? theirs : theirs == base->mode ? ours : 0;
}

static merge_list list_merges(struct changes *changes, struct view *view)
{
    merge_list merges = {0};
    each (change, &changes->list) {
        /* The host's edits follow a file that the draft has renamed. */
        struct change *target = is_renamed(change) ? change->moved_to : change;
        mode_t mode = merged_mode(change, target, records_find(&view->bases, change->path));
        if (change->selected && change->conflict && mode)
            *list_push(view->arena, &merges) = (struct merge){change, target, mode};
    }
    return merges;
}

static bool has_digest(struct side *side, const char *path, uint64_t digest)
{
    uint64_t found;
    return content_digest(side, path, S_IFREG, &found) && found == digest;
}

/*
 * The draft has no original of a file that the host changed while the run went on. The commit that
 * was checked out before the run stands in. Git's log counts in seconds, and an older one is safer.
 */
static bool stage_merge(const struct stage *stage, struct view *view, const struct merge *merge,
                        size_t number, struct error *error)
{
    struct arena *arena = view->arena;
    const char *path = merge->change->path;
    const struct record *base = records_find(&view->bases, path);
    struct side folder;
    side_open(&folder, view->draft->dir, ".");
    const char *original = original_name(arena, base);
    bool is_kept = base->flags & RECORD_DIGEST && has_digest(&folder, original, base->content);
    bool staged =
        stage_file(&view->host, path, S_IFREG, stage->dir, arena_printf(arena, "a/%zu", number)) &&
        stage_file(&view->files, merge->target->path, S_IFREG, stage->dir,
                   arena_printf(arena, "b/%zu", number)) &&
        (!is_kept || stage_file(&folder, original, S_IFREG, stage->dir,
                                arena_printf(arena, "originals/%zu", number)));
    side_close(&folder);
    if (!staged)
        return fail_errno(error, "copy %s for the merge", path);

    int64_t began = base->flags & RECORD_STALE && base->content ? (int64_t)base->content / SECOND
                                                                : view->draft->created;
    const char *question = arena_printf(arena, "HEAD@{%" PRId64 "}:./%s", began - 1, path);
    return is_kept || strchr(path, '\n') ||
           stage_write(stage, arena_printf(arena, "questions/%zu", number), question,
                       strlen(question), error);
}

/* A commit that has the host's own edit would make the merge drop that edit. */
static bool stage_commit(const struct stage *stage, struct view *view, struct merge *merge,
                         size_t number, struct error *error)
{
    const struct record *base = records_find(&view->bases, merge->change->path);
    const char *name = arena_printf(view->arena, "originals/%zu", number);
    if (!stage_write(stage, name, merge->text, merge->size, error))
        return false;
    struct side staged;
    side_open(&staged, stage->dir, ".");
    uint64_t digest = 0;
    content_digest(&staged, name, S_IFREG, &digest);
    side_close(&staged);
    merge->text = NULL;
    merge->from_commit = !(base->flags & RECORD_DIGEST);
    if (merge->from_commit ? has_digest(&view->host, base->path, digest) : digest != base->content)
        unlinkat(stage->dir, name, 0);
    return true;
}

bool find_merges(struct draft_request *request, struct changes *changes, struct view *view,
                 merge_list *merged)
{
    struct error *error = &request->error;
    merge_list merges = list_merges(changes, view);
    if (!merges.count)
        return true;

    scoped_stage stage;
    if (!stage_make(&stage, request))
        return false;
    if (mkdirat(stage.dir, "originals", 0755) < 0 || mkdirat(stage.dir, "questions", 0755) < 0)
        return fail_errno(error, "write to %s", stage.path);
    for (size_t i = 0; i < merges.count; i++)
        if (!stage_merge(&stage, view, &merges.items[i], i, error))
            return false;
    if (!ask(request, &stage, history_script, &merges))
        return false;
    for (size_t i = 0; i < merges.count; i++)
        if (merges.items[i].text && !stage_commit(&stage, view, &merges.items[i], i, error))
            return false;
    if (!ask(request, &stage, merge_script, &merges))
        return false;

    each (merge, &merges) {
        merge->change->conflict = !merge->text;
        if (merge->text)
            *list_push(request->arena, merged) = *merge;
    }
    return true;
}
