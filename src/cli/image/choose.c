/* From the value of --image to an image that is held, before anything is planned. */
#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "base/walk.h"
#include "cli/image/image.h"
#include "spec/places.h"
#include "store/image/image.h"

const char *image_store(struct arena *arena, const struct invocation *invocation)
{
    return walk_path(arena, "/", place_images(arena, invocation->env)).path;
}

static bool open_or_pull(struct image *image, const struct invocation *invocation, bool may_pull,
                         struct arena *arena, struct error *error)
{
    const char *name = invocation->spec.image_name, *store = image_store(arena, invocation);
    if (image_open(image, arena, store, name, error) || error->code != ENOENT)
        return image->name;
    if (is_one_of(name, "oci:* oci-archive:* docker-archive:* docker://*") ||
        ends_with(name, ".tar") || strstr(name, ".tar."))
        return fail(error, "there is no image %s; `hutch image pull %s NAME` makes one", name,
                    name);
    if (may_exist(path_join(arena, name, "usr")) || may_exist(path_join(arena, name, "bin")))
        return fail(error, "there is no image %s; write ./%s for the folder", name, name);
    if (!may_pull)
        return fail(error, "there is no image %s; `hutch image pull %s` fetches it", name, name);

    if (!invocation->quiet && !invocation->json)
        say("the image %s is not here yet, and is pulled", name);
    /* The limits are the command's, and not the pull's. */
    const struct spec *spec = &invocation->spec;
    struct invocation pull = {{.workspace = spec->workspace, .paths = spec->paths},
                              .env = invocation->env,
                              .quiet = invocation->quiet || invocation->json};
    return image_pull(&(struct image){.name = name}, &pull,
                      arena_printf(arena, "docker://%s", name), arena, error) &&
           image_open(image, arena, store, name, error);
}

/* Planning judges the links on the way, by the name. */
static bool open_folder(struct image *image, const char *name, struct arena *arena,
                        struct error *error)
{
    *image = (struct image){name, real_path(arena, name), .lock = -1};
    return image->root || fail_errno(error, "find the image's folder %s", name);
}

/* The image itself never changes, so what is written there goes to a draft. */
static bool take_workspace(struct spec *spec, struct arena *arena, struct error *error)
{
    scoped_fd root = open_direct(AT_FDCWD, spec->image->root, O_PATH | O_DIRECTORY, 0);
    struct walk walk = walk_in_root(arena, root, spec->image_workspace, true);
    if (walk.type != S_IFDIR || same(walk.path, "/"))
        return fail(error, "%s: the image %s has no folder %s that can be the workspace",
                    spec->workspace.origin.label, spec->image_name, spec->image_workspace);
    spec->no_workspace = false;
    spec->workspace.path = path_join(arena, spec->image->root, walk.path + 1);
    spec->workspace.dest = walk.path;
    spec->discard |= !spec->draft;
    return true;
}

/* An entry point expects to start where the image says. */
static void take_command(struct invocation *invocation, enum audience audience)
{
    struct spec *spec = &invocation->spec;
    struct command_line *command = &invocation->command;
    bool is_entered = audience & (FOR_RUN | FOR_START | FOR_EXPLAIN) && !command->words.count &&
                      !command->shell_text && spec->image->command.count;
    if (is_entered) {
        command->words = spec->image->command;
        command->workdir = spec->chdir ? NULL : spec->image->workdir;
    }
    if (!spec->chdir && spec->no_workspace)
        spec->chdir = spec->image->workdir;
}

bool image_choose(struct invocation *invocation, struct arena *arena, enum audience audience,
                  struct error *error)
{
    struct spec *spec = &invocation->spec;
    if (!spec->image_name)
        return !spec->image_workspace ||
               fail(error, "%s: :%s is a folder of an image; name that with --image",
                    spec->workspace.origin.label, spec->image_workspace);
    if (audience == FOR_DRAFT && !spec->image_workspace)
        return true;

    struct image *image = arena_alloc(arena, sizeof *image);
    bool may_pull = !(audience & (FOR_EXPLAIN | FOR_DRAFT));
    if (image_is_folder(spec->image_name)
            ? !open_folder(image, spec->image_name, arena, error)
            : !open_or_pull(image, invocation, may_pull, arena, error))
        return false;
    spec->image = image;
    if (spec->toolchains == TOOLCHAINS_AUTO && spec_origin(spec, "toolchains").kind == ORIGIN_FLAG)
        return fail(error, "the host's toolchains do not run in an image; show a folder with --ro");
    spec->toolchains = TOOLCHAINS_NONE;
    if (spec->image_workspace && !take_workspace(spec, arena, error))
        return false;
    take_command(invocation, audience);
    /* A draft is reviewed with the host's own git. */
    if (audience == FOR_DRAFT) {
        spec->image = NULL;
        spec->discard = spec->pretends_root = false;
    }
    return true;
}
