/* skopeo knows the registries, the user's logins and the formats, and leaves one OCI layout. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/helper.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/image/image.h"
#include "planner/planner.h"
#include "store/image/image.h"

#if defined __x86_64__
#define ARCHITECTURE "amd64"
#else
#define ARCHITECTURE "arm64"
#endif

static const char *find_skopeo(const struct invocation *invocation, struct arena *arena,
                               struct error *error)
{
    struct context context = context_here(arena, invocation);
    return plan_find_program(&invocation->spec, &context, "skopeo", "install the package skopeo",
                             arena, error);
}

/* As for Docker, a registry on this machine needs no certificate. */
static bool is_on_loopback(struct arena *arena, const char *reference)
{
    if (!starts_with(reference, "docker://"))
        return false;
    const char *host = reference + strlen("docker://"), *slash = strchr(host, '/');
    return slash && is_one_of(arena_strndup(arena, host, (size_t)(slash - host)),
                              "localhost localhost:* 127.0.0.1 127.0.0.1:* [::1] [::1]:*");
}

/* Its last line is: time="..." level=fatal msg="...". */
static bool fail_as_skopeo_said(struct arena *arena, int said, struct error *error)
{
    const char *text = lseek(said, 0, SEEK_SET) == 0 ? read_all(arena, said, 1 << 20, NULL) : NULL;
    string_list lines = text_split(arena, text ?: "", "\n");
    if (!lines.count)
        return false;
    const char *line = lines.items[lines.count - 1], *quoted = strstr(line, "msg=\"");
    json_auto_t *message =
        quoted ? json_loads(quoted + strlen("msg="), JSON_DECODE_ANY, NULL) : NULL;
    return fail(error, "skopeo: %s", json_string_value(message) ?: line);
}

static bool copy(const struct image_stage *stage, const struct invocation *invocation,
                 const char *reference, struct error *error)
{
    struct arena *arena = stage->arena;
    bool shows_progress = !invocation->quiet && !invocation->json;
    struct helper_task task = {"skopeo", .program = find_skopeo(invocation, arena, error),
                               .env = environ};
    scoped_fd said = memfd_create("skopeo", MFD_CLOEXEC);
    /* A layout's path ends at the first colon, so the stage goes by a descriptor. */
    scoped_fd folder = open(stage->path, O_PATH | O_CLOEXEC);
    if (!task.program || said < 0 || folder < 0)
        return task.program && fail_errno(error, "start skopeo");

    const char *argv[] = {"skopeo",
                          "--tmpdir",
                          stage->path,
                          "copy",
                          "--remove-signatures",
                          "--dest-oci-accept-uncompressed-layers",
                          is_on_loopback(arena, reference) ? "--src-tls-verify=false"
                                                           : "--all=false",
                          "--",
                          reference,
                          "oci:/proc/self/fd/3/oci:image",
                          NULL};
    const int fds[] = {-1, shows_progress ? STDERR_FILENO : -1, said, folder};
    task.argv = (char *const *)argv;
    task.fds = fds;
    task.fd_count = COUNT(fds);
    return helper_run(&task, error) || fail_as_skopeo_said(arena, said, error);
}

/* skopeo fetches no blob for which the layout has a file already. */
static bool hold_places(const struct image_stage *stage, const char *blobs, struct error *error)
{
    string_list known = image_stage_known(stage);
    if (!make_directories(AT_FDCWD, blobs, 0700))
        return fail_errno(error, "write to %s", stage->store);
    each (digest, &known)
        mknod(path_join(stage->arena, blobs, *digest), S_IFREG | 0600, 0);
    return true;
}

static const char *blob_of(struct arena *arena, const char *blobs, const json_t *descriptor)
{
    const char *digits = digest_digits(json_string_value(json_object_get(descriptor, "digest")));
    return digits ? path_join(arena, blobs, digits) : NULL;
}

static json_t *load(struct arena *arena, const char *path)
{
    const char *text = path ? read_file(arena, AT_FDCWD, path, MAX_IMAGE_RECORD, NULL) : NULL;
    return text ? json_loads(text, 0, NULL) : NULL;
}

static bool check_platform(const json_t *config, struct error *error)
{
    const char *system = json_string_value(json_object_get(config, "os")) ?: "";
    const char *cpu = json_string_value(json_object_get(config, "architecture")) ?: "";
    return ((!*system || same(system, "linux")) && (!*cpu || same(cpu, ARCHITECTURE))) ||
           fail(error, "it is for %.40s/%.40s, and this machine is linux/" ARCHITECTURE, system,
                cpu);
}

bool image_fetch(const struct image_stage *stage, const struct invocation *invocation,
                 const char *reference, struct image *image, string_list *blobs,
                 struct error *error)
{
    struct arena *arena = stage->arena;
    const char *folder = path_join(arena, stage->path, "oci/blobs/sha256");
    if (!hold_places(stage, folder, error) || !copy(stage, invocation, reference, error))
        return false;

    json_auto_t *index = load(arena, path_join(arena, stage->path, "oci/index.json"));
    json_auto_t *manifest =
        load(arena, blob_of(arena, folder, json_array_get(json_object_get(index, "manifests"), 0)));
    json_auto_t *config = load(arena, blob_of(arena, folder, json_object_get(manifest, "config")));
    if (!json_is_object(config))
        return fail(error, "its manifest or its configuration is not JSON of at most %dM",
                    MAX_IMAGE_RECORD >> 20);
    if (!check_platform(config, error) || !image_from_config(image, arena, config, error))
        return false;

    const json_t *layers = json_object_get(manifest, "layers");
    if (json_array_size(layers) != image->layers.count || !image->layers.count)
        return fail(error, "its manifest has %zu layers, and its configuration %zu",
                    json_array_size(layers), image->layers.count);
    for (size_t i = 0; i < image->layers.count; i++)
        if (!(*list_push(arena, blobs) = blob_of(arena, folder, json_array_get(layers, i))))
            return fail(error, "one of its layers has no SHA-256 digest");
    return true;
}
