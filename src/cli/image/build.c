/* hutch image build: one run as the pretended root, whose changes become a layer. */
#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/image/image.h"
#include "planner/planner.h"
#include "store/draft/side.h"
#include "store/image/image.h"
#include "supervise/run.h"

/* The workspace is there to be read, for a list of requirements, and is no part of the result. */
static void settle_options(struct invocation *invocation, struct arena *arena)
{
    struct spec *spec = &invocation->spec;
    struct context context = context_here(arena, invocation);
    struct plan plan;
    struct error ignored;
    if (!spec->workspace.path && !plan_locate(&plan, spec, &context, arena, &ignored))
        spec->no_workspace = true;
    spec->discard |= !spec->no_workspace && !spec->draft;
    spec->pretends_root = true;
    spec->user = 0;
    spec->if_inside = INSIDE_FAIL;
}

static bool check_build(const struct invocation *invocation, const char *name, struct error *error)
{
    const struct spec *spec = &invocation->spec;
    if (!spec->image_name || !invocation->command.shell_text)
        return fail(error, "usage: hutch image build NAME --from IMAGE -c TEXT");
    if (image_is_folder(spec->image_name))
        return fail(error,
                    "a build starts from a stored image; `hutch image pull %s NAME` makes one",
                    spec->image_name);
    if (spec->image_workspace)
        return fail(error, "a build keeps nothing of its workspace; use --chdir %s",
                    spec->image_workspace);
    return image_check_name(name, error);
}

/* No digest is promised for a layer that never travels, so its id only has to be new. */
static bool keep_changes(const struct image_stage *stage, const struct spec *spec, const char *name,
                         struct error *error)
{
    struct arena *arena = stage->arena;
    unsigned char random[DIGEST_DIGITS / 2];
    struct buffer id = {.arena = arena};
    if (getrandom(random, sizeof random, 0) != sizeof random ||
        !remove_all(AT_FDCWD, path_join(arena, spec->image_changes, "work")))
        return fail_errno(error, "keep the changes");
    for (size_t i = 0; i < sizeof random; i++)
        buffer_printf(&id, "%02x", random[i]);

    struct image image = *spec->image;
    image.name = name;
    image.layers = list_copy(arena, &image.layers);
    *list_push(arena, &image.layers) = buffer_text(&id);
    return image_stage_add(stage, spec->image_changes, buffer_text(&id), NULL, error) &&
           image_stage_publish(stage, &image, error);
}

static bool begin(struct invocation *invocation, const char *name, struct image_stage *stage,
                  struct arena *arena, struct error *error)
{
    struct spec *spec = &invocation->spec;
    if (!check_build(invocation, name, error) || !image_choose(invocation, arena, FOR_IMAGE, error))
        return false;
    if (spec->image->layers.count == MAX_LAYERS)
        return fail(error, "%s has %d layers, which is the most", spec->image_name, MAX_LAYERS);
    if (!image_stage_open(stage, arena, image_store(arena, invocation), error))
        return false;
    spec->image_changes = path_join(arena, stage->path, "changes");
    settle_options(invocation, arena);
    return true;
}

static void build(struct invocation *invocation, const char *name, struct result *result)
{
    scoped_image_stage stage = {.lock = -1};
    struct error error;
    if (!begin(invocation, name, &stage, result->arena, &error)) {
        run_refuse(invocation, &error, result);
        return;
    }
    run_command(invocation, STREAMS_CALLER, result);
    if (result->status != STATUS_EXITED || result->exit_code != 0)
        result_note(result, "The image %s was not built.", name);
    else if (!keep_changes(&stage, &invocation->spec, name, &error))
        result_fail(result, (fail_within(&error, "cannot build %s", name), &error));
}

int image_build(struct invocation *invocation, const char *name, struct arena *arena)
{
    struct result result = {.arena = arena};
    invocation->command.words = (string_list){0};
    umask(022);
    build(invocation, name, &result);
    return finish_run(invocation, &result);
}
