/*
 * hutch-unpack BYTES ARCHIVE
 *
 * Unpacks one layer into the current folder, and prints the SHA-256 of the tar and what that has
 * used of BYTES. hutch runs it in a sandbox that can write nowhere else, so the checks of names
 * here give a clear refusal and are not the wall.
 */
#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/minmax.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "store/image/layer.h"

/* An entry costs what an empty folder takes, or a bomb could be made of nothing but names. */
enum { ENTRY_COST = 4096, BLOCK_SIZE = 256 << 10, MAX_MEMORY = 1 << 30 };

struct unpacking {
    struct archive *packed; /* takes the compression off */
    struct archive *tar, *disk;
    EVP_MD_CTX *digest;
    bool has_ended;
    uint64_t allowed;
    uint64_t streamed, written; /* each is held to `allowed` */
    struct arena arena;
    struct table left_out; /* the paths of devices */
    char last_path[PATH_MAX];
    int layer; /* the folder that has LAYER_FILES, which is the current one */
    char block[BLOCK_SIZE];
};

static bool fail_by(struct archive *archive, struct error *error)
{
    const char *text = archive_error_string(archive) ?: "it is damaged";
    int code = archive_errno(archive);
    return code == ENOSPC || code == EDQUOT ? fail(error, "%s", strerror(code))
                                            : fail(error, "%s", text);
}

static bool is_within_bound(const struct unpacking *work)
{
    return MAX(work->streamed, work->written) <= work->allowed;
}

static la_ssize_t next_block(struct archive *tar, void *data, const void **block)
{
    struct unpacking *work = data;
    *block = work->block;
    la_ssize_t size =
        work->has_ended ? 0 : archive_read_data(work->packed, work->block, sizeof work->block);
    if (size < 0) {
        archive_copy_error(tar, work->packed);
        return -1;
    }
    work->has_ended = size == 0;
    work->streamed += (uint64_t)size;
    return is_within_bound(work) && EVP_DigestUpdate(work->digest, work->block, (size_t)size) ? size
                                                                                              : -1;
}

static bool open_archives(struct unpacking *work, struct error *error)
{
    int (*const filters[])(struct archive *) = {
        archive_read_support_filter_gzip, archive_read_support_filter_zstd,
        archive_read_support_filter_xz, archive_read_support_filter_bzip2};
    struct archive_entry *whole;
    work->packed = archive_read_new();
    work->tar = archive_read_new();
    work->disk = archive_write_disk_new();
    work->digest = EVP_MD_CTX_new();
    if (!work->packed || !work->tar || !work->disk || !EVP_DigestInit(work->digest, EVP_sha256()))
        return fail(error, "out of memory");
    for (size_t i = 0; i < COUNT(filters); i++)
        filters[i](work->packed);
    archive_read_support_format_raw(work->packed);
    archive_read_support_format_empty(work->packed);
    archive_read_support_format_tar(work->tar);
    archive_read_support_format_empty(work->tar);
    archive_write_disk_set_options(work->disk, ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME |
                                                   ARCHIVE_EXTRACT_SECURE_SYMLINKS);

    int status = archive_read_open_fd(work->packed, STDIN_FILENO, BLOCK_SIZE);
    if (status == ARCHIVE_OK)
        status = archive_read_next_header(work->packed, &whole);
    if (status < ARCHIVE_OK)
        return fail_by(work->packed, error);
    work->has_ended = status == ARCHIVE_EOF;
    return archive_read_open(work->tar, work, NULL, next_block, NULL) == ARCHIVE_OK ||
           fail_by(work->tar, error) || fail_within(error, "it is not a tar archive");
}

/* Relative, and "" for the top; or NULL. */
static const char *clean_name(struct arena *arena, const char *name, struct error *error)
{
    string_list parts = text_split(arena, name ?: "", "/");
    const char *path = path_clean(arena, arena_printf(arena, "/%s", name ?: ""));
    if (list_has(&parts, ".."))
        fail(error, "it has '..' in a path");
    else if (strlen(path) >= PATH_MAX)
        fail(error, "its path has more than %d bytes", PATH_MAX - 1);
    else if (path_depth(path) > MAX_LAYER_DEPTH)
        fail(error, "it lies more than %d folders deep", MAX_LAYER_DEPTH);
    else
        return path + 1;
    return NULL;
}

/* Each folder on the way that the last entry did not have may have to be made too. */
static void charge(struct unpacking *work, const char *path, struct archive_entry *entry)
{
    size_t shared = 0, entries = 1;
    while (path[shared] && path[shared] == work->last_path[shared])
        shared++;
    for (const char *at = path + shared + (path[shared] && !work->last_path[shared]); *at; at++)
        entries += *at == '/';
    snprintf(work->last_path, sizeof work->last_path, "%s", path);
    work->written += entries * ENTRY_COST + (uint64_t)MAX(archive_entry_size(entry), 0);
}

static bool put_off_link(struct unpacking *work, struct arena *arena, const char *path,
                         const char *target, struct error *error)
{
    const char *folder = path_parent(arena, path_join(arena, "/", path));
    scoped_fd list = openat(work->layer, LAYER_LINKS, O_WRONLY | O_CREAT | O_APPEND, 0644);
    return (list >= 0 && make_directories(AT_FDCWD, arena_printf(arena, ".%s", folder), 0755) &&
            write_all(list, path, strlen(path) + 1) &&
            write_all(list, target, strlen(target) + 1)) ||
           fail_errno(error, "note the hard link");
}

static bool unpack_entry(struct unpacking *work, struct archive_entry *entry, struct error *error)
{
    scoped_arena arena = {0};
    const char *path = clean_name(&arena, archive_entry_pathname(entry), error);
    const char *target = archive_entry_hardlink(entry);
    if (!path || (target && !(target = clean_name(&arena, target, error))))
        return false;
    charge(work, path, entry);
    if (!is_within_bound(work))
        return false;
    /* A sandbox has its own devices. */
    mode_t mode = archive_entry_mode(entry);
    bool lacks_target = target && faccessat(AT_FDCWD, target, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
    if (!*path)
        return true;
    if (S_ISCHR(mode) || S_ISBLK(mode) || S_ISSOCK(mode) ||
        (lacks_target && table_get(&work->left_out, target))) {
        table_add(&work->arena, &work->left_out, arena_strdup(&work->arena, path));
        return true;
    }
    if (lacks_target)
        return put_off_link(work, &arena, path, target, error);
    /* tar links a file to itself if it was named twice. */
    if (target && same(target, path))
        return true;

    archive_entry_copy_pathname(entry, path);
    if (target)
        archive_entry_copy_hardlink(entry, target);
    archive_entry_set_perm(entry, layer_mode(mode));
    return archive_read_extract2(work->tar, entry, work->disk) == ARCHIVE_OK ||
           fail_by(work->tar, error);
}

static bool unpack(struct unpacking *work, struct error *error)
{
    struct archive_entry *entry;
    int status;
    if (!open_archives(work, error))
        return false;
    /* A name that is not UTF-8 gives a warning, and is kept as it is. */
    while ((status = archive_read_next_header(work->tar, &entry)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN) {
        char name[200];
        snprintf(name, sizeof name, "%s", archive_entry_pathname(entry) ?: "");
        if (!unpack_entry(work, entry, error))
            return fail_within(error, "%s", name);
    }
    /* The digest covers the padding after the last entry too. */
    la_ssize_t size = status == ARCHIVE_EOF ? 1 : -1;
    for (const void *block; size > 0;)
        size = next_block(work->tar, work, &block);
    if (size < 0)
        return fail_by(work->tar, error);
    return archive_write_close(work->disk) == ARCHIVE_OK || fail_by(work->disk, error);
}

static bool set_up(struct unpacking *work, struct error *error)
{
#ifndef HUTCH_SANITIZED /* A sanitizer allocates terabytes that it never touches. */
    setrlimit(RLIMIT_DATA, &(struct rlimit){MAX_MEMORY, MAX_MEMORY});
#endif
    umask(022);
    return ((work->layer = open(".", O_PATH)) >= 0 && mkdir(LAYER_FILES, 0755) == 0 &&
            chdir(LAYER_FILES) == 0) ||
           fail_errno(error, "create the layer's folder");
}

int main(int argc, char **argv)
{
    static struct unpacking work;
    struct error error = {0};
    unsigned char hash[EVP_MAX_MD_SIZE];
    unsigned size;
    if (argc != 3 || !text_to_number(argv[1], INT64_MAX, &work.allowed) ||
        !freopen(argv[2], "r", stdin)) {
        say("hutch-unpack is for `hutch image pull` to run");
        return EXIT_SETUP_FAILED;
    }
    if (!set_up(&work, &error) || !unpack(&work, &error) ||
        !EVP_DigestFinal(work.digest, hash, &size)) {
        fputs(error.text, stderr);
        return is_within_bound(&work) ? 1 : UNPACK_OVER_BOUND;
    }
    for (unsigned i = 0; i < size; i++)
        printf("%02x", hash[i]);
    printf(" %" PRIu64, MAX(work.streamed, work.written));
    return fflush(stdout) != 0;
}
