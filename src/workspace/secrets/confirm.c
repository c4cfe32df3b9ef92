#include "workspace/secrets/confirm.h"

#include "plan/workspace.h"
#include "workspace/secrets/search.h"

bool search_needs_confirming(const struct plan *plan)
{
    return plan->git && plan->git->memory.assumed;
}

/* All that a plan takes from a tree's records, as bytes to compare. */
static struct buffer findings_in(struct arena *arena, const struct searched_tree *tree)
{
    struct buffer findings = {.arena = arena};
    each (item, &tree->folders) {
        const struct folder_record *folder = *item;
        if (folder->is_closed || folder->is_partial || folder->size > strlen(folder->text) + 1) {
            buffer_add(&findings, folder->text, folder->size);
            buffer_add(&findings, (char[]){0, folder->is_closed, folder->is_partial}, 3);
        }
    }
    return findings;
}

bool confirm_search(const struct plan *plan)
{
    const struct memory_update *update = &plan->git->memory;
    scoped_arena arena = {0};
    struct memory memory = update->bytes
                               ? memory_parse(&arena, update->bytes, update->size)
                               : memory_parse(&arena, update->assumed, update->assumed_size);
    const struct searched_tree *tree = NULL;
    each (known, &memory.trees)
        if (known->depth == ANY_DEPTH && same(known->root, plan->workspace))
            tree = known;
    if (!tree)
        return false;

    struct secret_names names = {0};
    struct found found = {0};
    struct error ignored; /* the next plan will meet it again */
    struct search search = {plan, &arena, &ignored, &names, &memory, &found};
    secret_names_load(&names, &arena);
    struct buffer before = findings_in(&arena, tree);
    if (!search_tree(&search, tree->root, ANY_DEPTH))
        return false;
    struct buffer after = findings_in(&arena, tree);
    bool is_same = before.size == after.size &&
                   memcmp(buffer_text(&before), buffer_text(&after), after.size) == 0;

    if (!is_same || search.effort >= EFFORT_WORTH_SAVING) {
        size_t size;
        const char *bytes = memory_format(&memory, &arena, &size);
        memory_store(update->file, bytes, size);
    }
    return is_same;
}
