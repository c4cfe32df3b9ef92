/* hutch prune: shows what hutch stores, and removes what is no longer needed or is named. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/image/image.h"
#include "planner/planner.h"
#include "report/report.h"
#include "spec/places.h"
#include "spec/units.h"
#include "store/inventory.h"

struct target {
    struct holding *holding;
    struct item *item;
};
typedef LIST(struct target) target_list;

static target_list all_items(const struct inventory *inventory)
{
    target_list targets = {0};
    each (holding, &inventory->holdings)
        each (item, &holding->items)
            *list_push(inventory->arena, &targets) = (struct target){holding, item};
    return targets;
}

static const char *full_name(struct arena *arena, const struct target *target)
{
    return arena_printf(arena, "%s/%s", target->holding->id, target->item->name);
}

/* Nothing is removed unless every name is right. `here` is the folder of the current workspace. */
static bool remove_named(struct inventory *inventory, const string_list *names, const char *here,
                         struct error *error)
{
    struct arena *arena = inventory->arena;
    target_list all = all_items(inventory), named = {0};
    each (name, names) {
        size_t before = named.count;
        each (target, &all)
            if (same(*name, full_name(arena, target)) ||
                (same(target->holding->folder, here) && same(*name, target->item->name)))
                *list_push(arena, &named) = *target;
        if (named.count == before)
            return fail(error,
                        "hutch stores nothing named %s; `hutch prune --dry-run` lists the names",
                        text_quote(arena, *name));
    }
    each (target, &named) {
        if (!inventory_remove(inventory, target->holding, target->item, error))
            return false;
        if (!target->item->is_removed)
            return fail(error,
                        "%s is in use; try again when the sandboxes of its workspace have ended",
                        full_name(arena, target));
    }
    return true;
}

static bool remove_orphans(struct inventory *inventory, struct error *error)
{
    each (holding, &inventory->holdings) {
        each (item, &holding->items)
            if ((item->is_expired || (holding->is_gone && (item->is_cache || item->is_empty))) &&
                !inventory_remove(inventory, holding, item, error))
                return false;
        if (holding->is_gone && !inventory_forget(inventory, holding, error))
            return false;
    }
    return inventory_sweep(inventory, error);
}

/* Names are of what is kept for workspaces, so with any the images are only measured. */
static bool collect_images(struct inventory *inventory, const struct invocation *invocation,
                           struct error *error)
{
    struct collection *images = &inventory->images;
    bool is_spared = invocation->command.words.count;
    *images = (struct collection){inventory->arena, image_store(inventory->arena, invocation),
                                  inventory->state_dir, inventory->is_dry_run || is_spared};
    if (!image_collect(images, error))
        return false;
    if (is_spared)
        images->removed_bytes = images->removed_layers = 0;
    inventory->bytes += images->bytes;
    inventory->removed_bytes += images->removed_bytes;
    return true;
}

static int by_last_use(const void *left, const void *right)
{
    time_t one = ((const struct target *)left)->item->last_used;
    time_t other = ((const struct target *)right)->item->last_used;
    return (one > other) - (one < other);
}

static bool bound_caches(struct inventory *inventory, uint64_t most, struct error *error)
{
    target_list all = all_items(inventory);
    uint64_t bytes = 0;
    each (target, &all)
        bytes += target->item->is_cache && !target->item->is_removed ? target->item->bytes : 0;
    if (all.count)
        qsort(all.items, all.count, sizeof *all.items, by_last_use);
    each (target, &all) {
        if (bytes <= most || !target->item->is_cache || target->item->is_removed)
            continue;
        if (!inventory_remove(inventory, target->holding, target->item, error))
            return false;
        bytes -= target->item->is_removed ? target->item->bytes : 0;
    }
    return true;
}

static void print_text(const struct inventory *inventory)
{
    struct arena *arena = inventory->arena;
    const char *removed = inventory->is_dry_run ? "would be removed" : "removed";
    each (holding, &inventory->holdings) {
        if (!holding->items.count)
            continue;
        printf("%s%s%s\n", text_escape(arena, holding->workspace ?: "An unknown workspace"),
               holding->is_gone ? " (gone)" : "", holding->is_in_use ? " (in use)" : "");
        each (item, &holding->items) {
            bool is_spared = holding->is_gone && !item->is_cache;
            const char *fate = item->is_removed ? removed : is_spared ? "stays unless named" : "";
            printf("%8s  %s%s%s\n", format_rough_size(arena, item->bytes),
                   text_escape(arena, full_name(arena, &(struct target){holding, item})),
                   *fate ? "  " : "", fate);
        }
    }
    const struct collection *images = &inventory->images;
    if (images->bytes)
        printf("Images%s\n%8s  %zu named, in %zu layers%s\n", images->was_busy ? " (in use)" : "",
               format_rough_size(arena, images->bytes), images->images, images->layers,
               images->removed_layers
                   ? arena_printf(arena, "  %zu unused %s", images->removed_layers, removed)
                   : "");
    printf("%s in %s, of which %s %s\n", format_rough_size(arena, inventory->bytes),
           text_escape(arena, inventory->state_dir),
           inventory->removed_bytes ? format_rough_size(arena, inventory->removed_bytes)
                                    : "nothing",
           inventory->is_dry_run ? removed : "was removed");
}

static json_t *as_json(const struct inventory *inventory)
{
    json_t *holdings = json_array();
    each (holding, &inventory->holdings) {
        json_t *items = json_array();
        each (item, &holding->items)
            json_array_append_new(
                items,
                json_pack("{s:o, s:I, s:b}", "name",
                          json_text(full_name(inventory->arena, &(struct target){holding, item})),
                          "bytes", (json_int_t)item->bytes, "removed", item->is_removed));
        json_array_append_new(holdings, json_pack("{s:o, s:b, s:o}", "workspace",
                                                  json_text(holding->workspace), "gone",
                                                  holding->is_gone, "items", items));
    }
    const struct collection *images = &inventory->images;
    json_t *layers =
        json_pack("{s:I, s:I, s:I}", "bytes", (json_int_t)images->bytes, "layers",
                  (json_int_t)images->layers, "removed_layers", (json_int_t)images->removed_layers);
    return json_pack("{s:o, s:I, s:I, s:o, s:o}", "store", json_text(inventory->state_dir), "bytes",
                     (json_int_t)inventory->bytes, "removed_bytes",
                     (json_int_t)inventory->removed_bytes, "workspaces", holdings, "images",
                     layers);
}

static bool prune(struct inventory *inventory, const struct invocation *invocation,
                  struct error *error)
{
    struct arena *arena = inventory->arena;
    struct plan plan;
    struct context context = context_here(arena, invocation);
    /* Pruning needs no workspace: it works from the home, and from a folder that was removed. */
    context.cwd = context.cwd ?: "/";
    bool has_workspace = plan_locate(&plan, &invocation->spec, &context, arena, error);
    if (!(inventory->state_dir = plan.caller.state_dir) || !inventory_take(inventory, error))
        return false;
    const char *here = has_workspace && plan.workspace
                           ? place_workspace_state(arena, inventory->state_dir, plan.workspace)
                           : "";
    const string_list *names = &invocation->command.words;
    return (names->count ? remove_named(inventory, names, here, error)
                         : remove_orphans(inventory, error)) &&
           collect_images(inventory, invocation, error) &&
           (!spec_origin(&invocation->spec, "max-size").label ||
            bound_caches(inventory, invocation->prune.max_size, error));
}

int command_prune(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    struct inventory inventory = {arena, .is_dry_run = invocation->prune.dry_run, .lock = -1};
    struct error error;
    bool is_done = !fault && prune(&inventory, invocation, &error);
    if (!inventory_finish(&inventory, &error) || !is_done) {
        const char *text = fault ? fault->text : error.text;
        if (!invocation->json ||
            !json_write_line(STDOUT_FILENO, json_pack("{s:o}", "error", json_text(text))))
            say("%s", text);
        return EXIT_SETUP_FAILED;
    }
    if (invocation->json)
        return json_write_line(STDOUT_FILENO, as_json(&inventory)) ? 0 : EXIT_SETUP_FAILED;
    if (!invocation->quiet)
        print_text(&inventory);
    return fflush(stdout) == 0 ? 0 : EXIT_SETUP_FAILED;
}
