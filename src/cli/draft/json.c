/* The objects that hutch-draft(1) describes. */
#include <jansson.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/draft/draft.h"
#include "store/draft/patch.h"

static json_t *repaired(const char *bytes, size_t size)
{
    scoped_arena arena = {0};
    struct buffer text = {.arena = &arena};
    buffer_add_utf8(&text, bytes, size);
    return json_stringn_nocheck(buffer_text(&text), text.size);
}

static json_t *string_of(const char *text)
{
    return text ? repaired(text, strlen(text)) : json_null();
}

static json_t *array_of(const string_list *texts)
{
    json_t *array = json_array();
    each (text, texts)
        json_array_append_new(array, string_of(*text));
    return array;
}

/* Only ASCII, so that nothing a command wrote can act on a terminal. */
static const char *line_of(const struct draft_request *request, json_t *object)
{
    char *text = json_dumps(object, JSON_ENSURE_ASCII);
    const char *line =
        arena_printf(request->arena, "%s\n", text ? text : "{\"error\": \"out of memory\"}");
    free(text);
    json_decref(object);
    return line;
}

static json_t *listing_object(const struct listing *listing)
{
    if (listing->error)
        return json_pack("{ss so}", "name", listing->name, "error", string_of(listing->error));
    return json_pack(
        "{ss ss sb sI sI sI sI sI}", "name", listing->name, "method", method_name(listing->method),
        "in_use", listing->in_use, "created", (json_int_t)listing->created, "age_seconds",
        (json_int_t)(time(NULL) - listing->created), "bytes", (json_int_t)listing->bytes, "changes",
        (json_int_t)listing->changes, "ignored", (json_int_t)listing->ignored);
}

const char *json_of_listings(const struct draft_request *request, const listing_list *listings)
{
    json_t *drafts = json_array();
    each (listing, listings)
        json_array_append_new(drafts, listing_object(listing));
    return line_of(request, json_pack("{so so}", "workspace", string_of(request->plan.workspace),
                                      "drafts", drafts));
}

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
    json_t *path = string_of(change->path);
    bool exact = same(json_string_value(path), change->path);
    json_t *object =
        json_pack("{so ss so so sb sI sI sb so}", "path", path, "change", change_verb(change),
                  "old", entry_object(arena, &change->before, change->secret), "new",
                  entry_object(arena, &change->after, false), "binary",
                  change->hunks[0].binary || change->hunks[1].binary, "insertions",
                  (json_int_t)change->insertions, "deletions", (json_int_t)change->deletions,
                  "conflict", change->conflict, "held", string_of(change->held_for));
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
    struct tally tally = changes_tally(changes, class);
    return json_pack("{sI sI}", "files", (json_int_t)tally.files, "bytes", (json_int_t)tally.bytes);
}

const char *json_of_changes(const struct draft_request *request, const struct changes *changes)
{
    json_t *list = json_array();
    each (change, &changes->list)
        if (change->selected && change_counts(change))
            json_array_append_new(list, change_object(request->arena, change));

    json_t *object =
        json_pack("{ss so so so so so}", "name", request->name, "workspace",
                  string_of(request->plan.workspace), "changes", list, "ignored",
                  tally_object(changes, CHANGE_IGNORED), "git_data",
                  tally_object(changes, CHANGE_GIT_DATA), "skipped", array_of(&changes->skipped));
    if (!request->invocation.draft.stat) {
        struct buffer patch = {.arena = request->arena};
        patch_write(&patch, changes, (struct patch_style){0});
        json_object_set_new(object, "patch", repaired(patch.bytes, patch.size));
    }
    return line_of(request, object);
}

const char *json_of_applied(const struct draft_request *request, const struct applied *applied)
{
    json_t *object =
        json_pack("{ss so so so sI sI sb}", "name", request->name, "applied",
                  array_of(&applied->paths), "conflicts", array_of(&applied->conflicts), "held",
                  array_of(&applied->held), "ignored", (json_int_t)applied->ignored, "remaining",
                  (json_int_t)applied->remaining, "dropped", applied->dropped);
    if (*request->error.text)
        json_object_set_new(object, "error", string_of(request->error.text));
    return line_of(request, object);
}

const char *json_of_discard(const struct draft_request *request)
{
    return line_of(request, json_pack("{ss sb}", "name", request->name, "dropped", true));
}

const char *json_of_error(const struct draft_request *request)
{
    return line_of(request, json_pack("{so}", "error", string_of(request->error.text)));
}
