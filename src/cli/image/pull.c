/* hutch image pull: from a source, by way of a stage, to a name in the store. */
#include <fcntl.h>
#include <unistd.h>

#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "cli/image/image.h"
#include "spec/places.h"
#include "spec/units.h"
#include "store/image/image.h"
#include "store/image/layer.h"

struct source {
    const char *reference; /* for skopeo, with its transport; or NULL */
    const char *path;      /* of a root, as a tar or a folder */
    const char *name;      /* unless another is given */
};

/* "dir/base.tar.gz" is "base". */
static const char *name_of_file(struct arena *arena, const char *path)
{
    const char *name = path_name(path_clean(arena, path));
    const char *ending = strstr(name, ".tar") ?: strstr(name, ".tgz");
    return ending ? arena_strndup(arena, name, (size_t)(ending - name)) : name;
}

static bool read_source(struct source *source, const char *text, struct arena *arena,
                        struct error *error)
{
    const char *rest = strchrnul(text, ':');
    const char *transport = *rest ? arena_strndup(arena, text, (size_t)(rest++ - text)) : "";
    const char *path = expand_tilde(arena, environ, text), *ending = strrchr(text, '.');
    if (starts_with(text, "docker://"))
        *source = (struct source){text, .name = rest + strlen("//")};
    else if (is_one_of(transport, "docker-daemon containers-storage"))
        *source = (struct source){text, .name = rest};
    else if (is_one_of(transport, "oci oci-archive docker-archive dir"))
        *source = (struct source){
            arena_printf(arena, "%s:%s", transport, expand_tilde(arena, environ, rest)),
            .name = name_of_file(arena, rest)};
    else if (image_is_folder(text) || ends_with(text, "/") ||
             (ending && is_one_of(ending, ".tar .tgz .gz .zst .xz .bz2")))
        *source = may_exist(path_join(arena, path, "oci-layout"))
                      ? (struct source){arena_printf(arena, "oci:%s", path),
                                        .name = name_of_file(arena, path)}
                      : (struct source){.path = path, .name = name_of_file(arena, path)};
    else if (!may_exist(text))
        *source = (struct source){arena_printf(arena, "docker://%s", text), .name = text};
    else
        fail(error, "that is both a file here and a registry's name; write ./%s or docker://%s",
             text, text);
    return source->reference || source->path;
}

/* Real layers grow about threefold, and a bomb a thousandfold. */
static struct unpack_bound bound_for(const struct spec *spec, const string_list *archives)
{
    enum { MOST_GROWTH = 100 };
    if (spec->limits.disk)
        return (struct unpack_bound){spec->limits.disk > INT64_MAX ? INT64_MAX : spec->limits.disk,
                                     .was_asked = true};
    struct unpack_bound bound = {256 * MIB};
    struct stat status;
    each (path, archives)
        if (stat(*path, &status) == 0)
            bound.total += MOST_GROWTH * (uint64_t)status.st_size;
    return bound;
}

static bool pull_layers(const struct image_stage *stage, const struct invocation *invocation,
                        const char *reference, struct image *image, struct error *error)
{
    bool shows_progress = !invocation->quiet && !invocation->json;
    string_list blobs = {0};
    if (!image_fetch(stage, invocation, reference, image, &blobs, error))
        return false;
    struct unpack_bound bound = bound_for(&invocation->spec, &blobs);
    for (size_t i = 0; i < blobs.count; i++) {
        const char *blob = blobs.items[i], *wanted = image->layers.items[i];
        if (image_stage_find(stage, wanted))
            continue;
        if (shows_progress && isatty(STDERR_FILENO))
            say("unpacking layer %zu of %zu", i + 1, blobs.count);
        const char *id = unpack_layer(stage, blob, path_name(blob), &bound, error);
        if (id && !same(id, wanted))
            fail(error, "its digest is sha256:%s, and the image promises sha256:%s", id, wanted);
        if (!id || !same(id, wanted))
            return fail_within(error, "layer %zu", i + 1);
        unlink(blob);
    }
    return true;
}

/* Such an archive would unpack well enough, and give a root with nothing in it but JSON. */
static bool check_is_root(const struct image_stage *stage, const char *id, const char *path,
                          struct error *error)
{
    struct arena *arena = stage->arena;
    const char *files = path_join(arena, image_stage_find(stage, id) ?: "", LAYER_FILES);
    const char *transport = may_exist(path_join(arena, files, "manifest.json")) ? "docker-archive"
                            : may_exist(path_join(arena, files, "oci-layout"))  ? "oci-archive"
                                                                                : NULL;
    return !transport || may_exist(path_join(arena, files, "etc")) ||
           may_exist(path_join(arena, files, "bin")) ||
           fail(error, "it holds an image and not a root; pull %s",
                text_quote(arena, arena_printf(arena, "%s:%s", transport, path)));
}

static bool pull_root(const struct image_stage *stage, const struct spec *spec, const char *path,
                      struct image *image, struct error *error)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return fail_errno(error, "find it");
    if (!S_ISDIR(status.st_mode) && !(S_ISREG(status.st_mode) && status.st_size))
        return fail(error, "it is neither a folder nor a file with something in it");
    const char *tar = S_ISDIR(status.st_mode) ? pack_folder(stage, path, error) : path;
    if (!tar)
        return false;
    struct unpack_bound bound = bound_for(spec, &(string_list){&tar, 1});
    const char *id = unpack_layer(stage, tar, NULL, &bound, error);
    *list_push(stage->arena, &image->layers) = id;
    return id && check_is_root(stage, id, path, error);
}

static bool pull(struct image *image, const struct invocation *invocation,
                 const struct source *source, struct arena *arena, struct error *error)
{
    image->name = image->name ?: source->name;
    if (!image_check_name(image->name, error))
        return fail_hint(error, "give another after the source");
    scoped_image_stage stage;
    return image_stage_open(&stage, arena, image_store(arena, invocation), error) &&
           (source->reference ? pull_layers(&stage, invocation, source->reference, image, error)
                              : pull_root(&stage, &invocation->spec, source->path, image, error)) &&
           image_stage_publish(&stage, image, error);
}

bool image_pull(struct image *image, const struct invocation *invocation, const char *source,
                struct arena *arena, struct error *error)
{
    struct source found = {0};
    mode_t callers_mask = umask(022);
    bool pulled =
        read_source(&found, source, arena, error) && pull(image, invocation, &found, arena, error);
    umask(callers_mask);
    return pulled || fail_within(error, "cannot pull %s", source);
}
