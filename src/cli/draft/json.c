/* The objects that hutch-draft(1) describes. */
#include "base/text.h"
#include "cli/draft/draft.h"
#include "store/draft/patch.h"

static json_t *entry_object(struct arena *arena, const struct entry *entry, bool secret)
{
    if (!entry->mode)
        return json_null();
    return json_pack("{ss ss sI}", "type", type_name(entry->mode), "mode",
                     arena_printf(arena, "%03o", entry->mode & ALLPERMS), "bytes",
                     (json_int_t)(secret ? 0 : entry->size));
}

static json_t *change_object(struct arena *arena, const struct change *change)
{
    json_t *path = json_text(change->path);
    bool exact = same(json_string_value(path), change->path);
    json_t *object =
        json_pack("{so ss so so sb sI sI sb so}", "path", path, "change", change_verb(change),
                  "old", entry_object(arena, &change->before, change->secret), "new",
                  entry_object(arena, &change->after, false), "binary",
                  change->hunks[0].binary || change->hunks[1].binary, "insertions",
                  (json_int_t)change->insertions, "deletions", (json_int_t)change->deletions,
                  "conflict", change->conflict, "held", json_text(change->held_for));
    if (change->moved_to)
        json_object_set_new(object, "moved_to", json_text(change->moved_to->path));
    if (change->moved_from)
        json_object_set_new(object, "moved_from", json_text(change->moved_from->path));
    if (change->has_nul)
        json_object_set_new(object, "has_nul", json_true());
    if (!exact) {
        struct buffer hex = {.arena = arena};
        for (const char *byte = change->path; *byte; byte++)
            buffer_printf(&hex, "%02x", (unsigned char)*byte);
        json_object_set_new(object, "path_hex", json_string(hex.bytes));
    }
    return object;
}

static json_t *tally_object(const struct changes *changes, enum change_class class)
{
    json_int_t files = 0, bytes = 0;
    each (change, &changes->list) {
        if (change->class == class && change_counts(change)) {
            files++;
            bytes += (json_int_t)change->after.size;
        }
    }
    return json_pack("{sI sI}", "files", files, "bytes", bytes);
}

static void add_top_mode(struct arena *arena, json_t *object, mode_t mode)
{
    if (mode)
        json_object_set_new(object, "workspace_mode",
                            json_string(arena_printf(arena, "%03o", mode & ALLPERMS)));
}

json_t *json_of_changes(const struct draft_request *request, const struct changes *changes)
{
    json_t *list = json_array();
    each (change, &changes->list)
        if (change->selected && change_counts(change))
            json_array_append_new(list, change_object(request->arena, change));

    json_t *object =
        json_pack("{ss so so so so so}", "name", request->name, "workspace",
                  json_text(request->plan.workspace), "changes", list, "ignored",
                  tally_object(changes, CHANGE_IGNORED), "git_data",
                  tally_object(changes, CHANGE_GIT_DATA), "skipped", json_texts(&changes->skipped));
    add_top_mode(request->arena, object, changes->top_mode);
    if (!request->invocation.draft.stat) {
        struct buffer patch = {.arena = request->arena};
        patch_write(&patch, changes, (struct patch_style){0});
        json_object_set_new(object, "patch", json_bytes(patch.bytes, patch.size));
    }
    return object;
}

json_t *json_of_applied(const struct draft_request *request, const struct applied *applied)
{
    json_t *merged = json_array();
    each (merge, &applied->merges)
        json_array_append_new(merged, json_text(merge->target->path));
    json_t *object =
        json_pack("{ss so so so sI sI sb so so so so so so}", "name", request->name, "applied",
                  json_texts(&applied->paths), "conflicts", json_texts(&applied->conflicts), "held",
                  json_texts(&applied->held), "ignored", (json_int_t)applied->ignored, "remaining",
                  (json_int_t)applied->remaining, "dropped", applied->dropped, "merged", merged,
                  "waiting", json_texts(&applied->waiting), "kept", json_texts(&applied->kept),
                  "undo", json_text(applied->undo), "not_undoable", json_texts(&applied->too_large),
                  "notes", json_texts(&applied->branches));
    add_top_mode(request->arena, object, applied->top_mode);
    if (*request->error.text)
        json_object_set_new(object, "error", json_text(request->error.text));
    return object;
}
