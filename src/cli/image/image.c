/* hutch image: its command line, and what it prints. */
#include "cli/image/image.h"

#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "base/walk.h"
#include "cli/commands.h"
#include "report/report.h"
#include "spec/places.h"
#include "spec/units.h"
#include "store/image/collect.h"
#include "store/image/image.h"

struct image_request {
    struct arena *arena;
    struct invocation *invocation;
    string_list operands;
    int exit_code;
    struct error error;
};

static bool print_json(struct image_request *request, json_t *value)
{
    return json_write_line(STDOUT_FILENO, value) || fail_errno(&request->error, "write the answer");
}

static json_t *describe(const struct image *image)
{
    return json_pack("{s:o, s:s, s:o, s:I}", "name", json_text(image->name), "id", image->id,
                     "layers", json_texts(&image->layers), "bytes", (json_int_t)image->bytes);
}

static bool pull(struct image_request *request)
{
    const string_list *operands = &request->operands;
    struct image image = {.name = operands->count > 1 ? operands->items[1] : NULL};
    if (!image_pull(&image, request->invocation, operands->items[0], request->arena,
                    &request->error))
        return false;
    if (request->invocation->json)
        return print_json(request, describe(&image));
    if (!request->invocation->quiet)
        printf("Stored the image %s, of %s.\n", image.name,
               format_rough_size(request->arena, image.bytes));
    return true;
}

static bool build(struct image_request *request)
{
    request->exit_code =
        image_build(request->invocation, request->operands.items[0], request->arena);
    return true;
}

static void print_row(struct arena *arena, const struct image *image)
{
    char date[sizeof "2000-01-01 00:00"] = "";
    strftime(date, sizeof date, "%Y-%m-%d %H:%M", localtime(&image->created));
    printf("%-32s %.12s %3zu layer%s %7s  %s\n", text_escape(arena, image->name),
           text_escape(arena, image->id), image->layers.count, image->layers.count == 1 ? " " : "s",
           format_rough_size(arena, image->bytes), date);
}

/* One image that cannot be read does not hide the others. */
static bool list(struct image_request *request)
{
    struct arena *arena = request->arena;
    const char *store = image_store(arena, request->invocation);
    string_list names = image_names(arena, store);
    json_auto_t *all = json_array();
    each (name, &names) {
        struct image image;
        if (!image_open(&image, arena, store, *name, &request->error)) {
            say("%s", request->error.text);
            continue;
        }
        close(image.lock);
        if (request->invocation->json)
            json_array_append_new(all, describe(&image));
        else
            print_row(arena, &image);
    }
    return !request->invocation->json || print_json(request, json_incref(all));
}

static bool remove_named(struct image_request *request)
{
    struct arena *arena = request->arena;
    struct collection collection = {
        arena, image_store(arena, request->invocation),
        walk_path(arena, "/", place_state(arena, request->invocation->env)).path};
    struct error later;
    bool removed = true;
    each (name, &request->operands)
        removed = removed && image_remove(&collection, *name, &request->error);
    if (!image_collect(&collection, removed ? &request->error : &later) || !removed)
        return false;
    if (request->invocation->json)
        return print_json(request,
                          json_pack("{s:o, s:I}", "removed", json_texts(&request->operands),
                                    "removed_bytes", (json_int_t)collection.removed_bytes));
    if (collection.was_busy && !request->invocation->quiet)
        say("a pull or a build is under way, so the files stay until `hutch prune`");
    return true;
}

static const struct action {
    const char *name, *operands;
    bool (*run)(struct image_request *request);
    size_t fewest, most;
    const char *options; /* that it takes as flags; NULL for all */
} actions[] = {
    {"pull", " SOURCE [NAME]", pull, 1, 2, "json quiet disk"},
    {"build", " NAME --from IMAGE -c TEXT", build, 1, 1},
    {"list", "", list, 0, 0, "json quiet"},
    {"remove", " NAME...", remove_named, 1, SIZE_MAX, "json quiet"},
};

static bool act(struct image_request *request)
{
    const string_list *words = &request->invocation->command.words;
    const struct action *action = actions;
    while (!words->count || !same(action->name, words->items[0]))
        if (++action == actions + COUNT(actions))
            return fail(&request->error, "hutch image takes pull, build, list or remove");
    request->operands = (string_list){words->items + 1, words->count - 1};
    if (request->operands.count < action->fewest || request->operands.count > action->most)
        return fail(&request->error, "usage: hutch image %s%s", action->name, action->operands);
    each (setting, &request->invocation->spec.settings)
        if (setting->origin.kind == ORIGIN_FLAG && action->options &&
            !is_one_of(setting->name, action->options))
            return fail(&request->error, "hutch image %s does not take --%s", action->name,
                        setting->name);
    /* A profile's limit on the disk is meant for commands. */
    if (action->run == pull && spec_origin(&request->invocation->spec, "disk").kind != ORIGIN_FLAG)
        request->invocation->spec.limits.disk = 0;
    return action->run(request) &&
           (fflush(stdout) == 0 || fail_errno(&request->error, "write the answer"));
}

int command_image(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    struct image_request request = {arena, invocation};
    if (!fault && act(&request))
        return request.exit_code;
    const char *text = fault ? fault->text : request.error.text;
    if (!invocation->json ||
        !json_write_line(STDOUT_FILENO, json_pack("{s:o}", "error", json_text(text))))
        say("%s", text);
    return EXIT_SETUP_FAILED;
}
