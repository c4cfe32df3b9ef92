#include "store/image/image.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "store/draft/side.h"

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

bool image_check_name(const char *name, struct error *error)
{
    return (strspn(name, LETTERS_AND_DIGITS "[") && strlen(name) <= NAME_MAX &&
            !name[strspn(name, LETTERS_AND_DIGITS "._-+:/@[]")] &&
            !is_one_of(name, "none none:latest") && !ends_with(name, ":latest:latest")) ||
           fail(error,
                "'%.300s' cannot be an image's name, which has up to %d letters, digits and "
                "._-+:/@, and starts with a letter or digit",
                name, NAME_MAX);
}

static char *replace(char *text, char old, char new)
{
    for (char *at = text; (at = strchr(at, old));)
        *at = new;
    return text;
}

const char *image_link(struct arena *arena, const char *store, const char *name)
{
    size_t size = strlen(name) - (ends_with(name, ":latest") ? strlen(":latest") : 0);
    return arena_printf(arena, "%s/names/%s", store,
                        replace(arena_strndup(arena, name, size), '/', '%'));
}

string_list image_names(struct arena *arena, const char *store)
{
    string_list names = {0};
    list_directory(arena, AT_FDCWD, path_join(arena, store, "names"), &names);
    each (name, &names)
        *name = replace(arena_strdup(arena, *name), '%', '/');
    sort_names(&names);
    return names;
}

const char *digest_digits(const char *digest)
{
    const char *digits = digest && starts_with(digest, "sha256:") ? strchr(digest, ':') + 1 : "";
    return strspn(digits, "0123456789abcdef") == DIGEST_DIGITS && !digits[DIGEST_DIGITS] ? digits
                                                                                         : NULL;
}

/* Absent and null are the empty list. */
static bool add_texts(struct arena *arena, const json_t *object, const char *key, string_list *list,
                      struct error *error)
{
    const json_t *array = json_object_get(object, key);
    bool is_sound = !array || json_is_null(array) || json_is_array(array);
    for (size_t i = 0; is_sound && i < json_array_size(array); i++) {
        const char *text = json_string_value(json_array_get(array, i));
        if ((is_sound = text))
            *list_push(arena, list) = arena_strdup(arena, text);
    }
    return is_sound || fail(error, "its %s is not a list of strings", key);
}

bool image_from_config(struct image *image, struct arena *arena, const json_t *config,
                       struct error *error)
{
    enum { MAX_VARIABLES = 1000 };
    const json_t *settings = json_object_get(config, "config");
    if (!add_texts(arena, json_object_get(config, "rootfs"), "diff_ids", &image->layers, error) ||
        !add_texts(arena, settings, "Env", &image->env, error) ||
        !add_texts(arena, settings, "Entrypoint", &image->command, error) ||
        !add_texts(arena, settings, "Cmd", &image->command, error))
        return false;
    if (image->layers.count > MAX_LAYERS)
        return fail(error, "it has %zu layers, and the most is %d", image->layers.count,
                    MAX_LAYERS);
    if (image->env.count > MAX_VARIABLES)
        return fail(error, "it sets %zu variables, and the most is %d", image->env.count,
                    MAX_VARIABLES);
    each (layer, &image->layers)
        if (!(*layer = digest_digits(*layer)))
            return fail(error, "one of its layers has no SHA-256 digest");

    /* That is how a Dockerfile takes back an entry point. */
    if (image->command.count && !*image->command.items[0])
        image->command = (string_list){image->command.items + 1, image->command.count - 1};
    const char *workdir = json_string_value(json_object_get(settings, "WorkingDir"));
    image->workdir = workdir && *workdir ? path_clean(arena, path_join(arena, "/", workdir)) : NULL;
    return true;
}

static json_t *array_of(const char *prefix, const string_list *texts)
{
    json_t *array = json_array();
    each (text, texts)
        json_array_append_new(array, json_pack("s+", prefix, *text));
    return array;
}

json_t *image_record(const struct image *image)
{
    return json_pack("{s:i, s:{s:o}, s:{s:o, s:o, s:s?}}", "format", IMAGE_FORMAT, "rootfs",
                     "diff_ids", array_of("sha256:", &image->layers), "config", "Env",
                     array_of("", &image->env), "Cmd", array_of("", &image->command), "WorkingDir",
                     image->workdir);
}

static bool read_record(struct image *image, struct arena *arena, int fd, struct error *error)
{
    struct stat status;
    const char *text = fstat(fd, &status) == 0 ? read_all(arena, fd, MAX_IMAGE_RECORD, NULL) : NULL;
    if (!text)
        return fail_errno(error, "read its record");
    json_auto_t *record = json_loads(text, 0, NULL);
    json_int_t format = json_integer_value(json_object_get(record, "format"));
    if (format != IMAGE_FORMAT)
        return fail(error, format > IMAGE_FORMAT ? "a newer hutch has stored it"
                                                 : "its record is damaged; remove the image");
    image->bytes = (uint64_t)json_integer_value(json_object_get(record, "bytes"));
    image->tree_bytes = (uint64_t)json_integer_value(json_object_get(record, "tree_bytes"));
    image->created = status.st_mtime;
    return image_from_config(image, arena, record, error);
}

static int open_record(struct image *image, struct arena *arena, const char *store, const char *id)
{
    *image = (struct image){.id = id, .lock = -1};
    image->root = arena_printf(arena, "%s/trees/%s/root", store, id);
    return open(arena_printf(arena, "%s/trees/%s/record", store, id), O_RDONLY | O_CLOEXEC);
}

bool image_read(struct image *image, struct arena *arena, const char *store, const char *id,
                struct error *error)
{
    scoped_fd record = open_record(image, arena, store, id);
    return record >= 0 ? read_record(image, arena, record, error)
                       : fail_errno(error, "read its record");
}

bool image_open(struct image *image, struct arena *arena, const char *store, const char *name,
                struct error *error)
{
    if (!image_check_name(name, error))
        return false;
    const char *link = image_link(arena, store, name), *tree = read_link(arena, AT_FDCWD, link);
    scoped_fd record = tree ? open_record(image, arena, store, path_name(tree)) : -1;
    /* Whoever removes a tree holds the lock only until it has moved. Some mounts have no locks. */
    if (record < 0 || (flock(record, LOCK_SH) < 0 && errno != ENOLCK && errno != ENOSYS) ||
        access(image->root, F_OK) < 0)
        return fail_errno(error, "find the image %s in %s", name, store);
    if (!read_record(image, arena, record, error))
        return fail_within(error, "the image %s", name);
    image->name = name;
    image->lock = fd_take(&record);
    return true;
}

/*
 * hutch empties a store's folders, so it takes over none that has other things in it. Another
 * hutch that is making the store writes the format before all else, so that is looked at last.
 */
static bool check_is_ours(struct arena *arena, const char *store, struct error *error)
{
    string_list names = {0};
    list_directory(arena, AT_FDCWD, store, &names);
    each (name, &names)
        if (**name != '.' && !is_one_of(*name, "format lost+found") &&
            !stamp_at(AT_FDCWD, path_join(arena, store, "format")).size)
            return fail(error,
                        "%s is no store of images, and has %s in it; HUTCH_IMAGE_STORE can name a "
                        "new or empty folder",
                        store, *name);
    return true;
}

int image_store_lock(struct arena *arena, const char *store, struct error *error)
{
    if (!check_is_ours(arena, store, error))
        return -1;
    const char *path = path_join(arena, store, "format"), *text = NULL;
    const char *ours = arena_printf(arena, "format %d\n", IMAGE_FORMAT);
    scoped_fd fd = make_directories(AT_FDCWD, store, 0700)
                       ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644)
                       : -1;
    if (fd >= 0 && (text = read_all(arena, fd, MAX_IMAGE_RECORD, NULL)) &&
        (same(text, ours) || (!*text && write_all(fd, ours, strlen(ours)))))
        return fd_take(&fd);
    if (text && *text) {
        fail(error, "the images in %s are in a format that this hutch does not know", store);
    } else {
        fail_errno(error, "write to %s", store);
        fail_hint(error, "HUTCH_IMAGE_STORE can name another folder");
    }
    return -1;
}
