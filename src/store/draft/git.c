/* Of a git folder, a draft may bring what commits are made of, and that only as a whole. */
#include <endian.h>
#include <strings.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "store/draft/changes.h"

/* What commits, merges and fetches write. Anything else in a git folder may run code. */
static const char *const git_data_files[] = {
    "AUTO_MERGE", "CHERRY_PICK_HEAD", "COMMIT_EDITMSG", "FETCH_HEAD", "HEAD",        "MERGE_HEAD",
    "MERGE_MODE", "MERGE_MSG",        "MERGE_RR",       "ORIG_HEAD",  "REBASE_HEAD", "REVERT_HEAD",
    "SQUASH_MSG", "TAG_EDITMSG",      "index",          "info/refs",  "packed-refs", "shallow",
};
static const char *const git_data_folders[] = {
    "lfs/objects", "logs", "objects", "refs", "reftable", "rr-cache",
};

static bool is_git_data(const char *rest, mode_t mode)
{
    if (S_ISLNK(mode) || S_ISFIFO(mode) || ends_with(rest, "alternates"))
        return false;
    for (size_t i = 0; i < COUNT(git_data_files); i++)
        if (same(rest, git_data_files[i]))
            return !S_ISDIR(mode);
    for (size_t i = 0; i < COUNT(git_data_folders); i++)
        if (lies_in(rest, git_data_folders[i]))
            return true;
    return (starts_with(rest, "sharedindex.") && !strchr(rest, '/')) ||
           (S_ISDIR(mode) && (same(rest, "info") || same(rest, "lfs")));
}

/* Git itself takes all of these for its folder, because some file system would. */
static bool is_git_name(const char *name, size_t size)
{
    while (size && (name[size - 1] == '.' || name[size - 1] == ' '))
        size--;
    return (size == 4 && strncasecmp(name, ".git", size) == 0) ||
           (size == 5 && strncasecmp(name, "git~1", size) == 0);
}

const char *in_git_folder(const char *path)
{
    for (const char *name = path; *name;) {
        const char *end = strchrnul(name, '/'), *next = end + (*end == '/');
        if (is_git_name(name, (size_t)(end - name)))
            return next;
        name = next;
    }
    return NULL;
}

/* Whether the host has `name` in the folder that the change's path reaches at `rest`. */
static bool host_has(struct view *view, const struct change *change, const char *rest,
                     const char *name)
{
    const char *path =
        arena_printf(view->arena, "%.*s%s", (int)(rest - change->path), change->path, name);
    struct stat status;
    return side_look(&view->host, path, &status) && S_ISREG(status.st_mode);
}

bool is_object_folder(struct view *view, const struct change *change)
{
    const char *name = path_name(change->path), *rest = in_git_folder(change->path);
    if (!S_ISDIR(change->before.mode) || !same(name, "objects") || !rest)
        return false;
    /* A branch can be named objects/x, and a submodule refs/x. */
    return !strstr(rest - 1, "/refs/") ||
           (starts_with(rest, "modules/") && host_has(view, change, name, "config"));
}

/* gitformat-index(5). A wrong `hash_size` shows as names that lack their stated length. */
static bool digest_entries(const char *bytes, size_t size, size_t hash_size, uint64_t *digest)
{
    enum { HEADER = 12, MODE_AT = 24, HASH_AT = 40, EXTENDED = 0x40 };
    uint32_t header[3];
    memcpy(header, bytes, HEADER);
    bool is_packed = be32toh(header[1]) == 4; /* each name is an edit of the one before */
    size_t at = HEADER;
    *digest = 1;
    for (uint32_t count = be32toh(header[2]); count; count--) {
        size_t flags = at + HASH_AT + hash_size, name = flags + 2;
        if (name + 4 > size)
            return false;
        name += bytes[flags] & EXTENDED ? 2 : 0;
        size_t stated = (size_t)(bytes[flags] & 0xf) << 8 | (unsigned char)bytes[flags + 1];
        size_t end = name + is_packed + strlen(bytes + name + is_packed);
        if (is_packed ? end - name > stated + 2 : end - name != stated)
            return false;
        *digest = digest_of(digest_of(*digest, bytes + at + MODE_AT, 4), bytes + at + HASH_AT,
                            end - at - HASH_AT);
        at += is_packed ? end + 1 - at : (end - at + 8) / 8 * 8;
    }
    /* The entries of a split index are in another file. */
    return at <= size && !starts_with(bytes + at, "link");
}

bool git_index_digest(struct side *side, const char *path, uint64_t *digest)
{
    if (!same(path_name(path), "index") || !in_git_folder(path))
        return false;
    scoped_arena arena = {0};
    scoped_fd fd = content_open(side, path, S_IFREG);
    size_t size;
    const char *bytes = fd < 0 ? NULL : read_all(&arena, fd, LARGEST_DIGESTED, &size);
    return bytes && size > 12 && starts_with(bytes, "DIRC") &&
           (digest_entries(bytes, size, 20, digest) || digest_entries(bytes, size, 32, digest));
}

static char *read_refs(struct side *side, struct arena *arena, const char *path)
{
    scoped_fd fd = content_open(side, path, S_IFREG);
    size_t size;
    char *text = fd < 0 ? NULL : read_all(arena, fd, LARGEST_DIGESTED, &size);
    return text && strlen(text) == size ? text : NULL;
}

/* Whether the draft's packed-refs has a line for a replacement that the host's lacks. */
static bool packs_replacement(struct view *view, const struct change *change)
{
    scoped_arena arena = {0};
    const char *ours = read_refs(&view->files, &arena, change->path);
    const char *theirs = read_refs(&view->host, &arena, change->path);
    if (!ours)
        return true;
    string_list lines = text_split(&arena, ours, "\n");
    struct table known = {0};
    string_list known_lines = text_split(&arena, theirs ? theirs : "", "\n");
    each (line, &known_lines)
        table_add(&arena, &known, *line);
    each (line, &lines)
        if (strstr(*line, "refs/replace") && !table_get(&known, *line))
            return true;
    return false;
}

/*
 * Only a repository that the host has already can be trusted with new commits. Says whether the
 * rest of git's data would be incomplete without this change.
 */
static bool classify_git(struct view *view, struct change *change, const char *rest)
{
    if (!*rest || !host_has(view, change, rest, "config")) {
        change_hold(view, change, *rest ? rest - 1 : rest, "a nested repository");
        return false;
    }
    if (starts_with(rest, "modules/"))
        for (const char *slash = rest; (slash = strchr(slash + 1, '/'));)
            if (host_has(view, change, slash + 1, "config"))
                rest = slash + 1;

    /* A replacement makes git show and check out one object in place of another, everywhere. */
    const char *end = strchrnul(rest, '/');
    if (!is_git_data(rest, change->after.mode)) {
        change_hold(view, change, end, "git's hooks, configuration or state");
        return false;
    }
    if (S_ISREG(change->after.mode) && lies_in(rest, "refs/replace")) {
        change_hold(view, change, rest + strlen("refs/replace"), "made by git replace");
        return false;
    }
    if (change->after.mode && same(rest, "packed-refs") && packs_replacement(view, change))
        change_hold(view, change, end, "has a ref that was made by git replace");
    else if (lies_in(rest, "reftable"))
        change_hold(view, change, end, "refs in a form that cannot be checked for git replace");
    else
        change->class = CHANGE_GIT_DATA;
    return true;
}

static bool removes_objects(struct view *view, const struct change *change)
{
    if (!S_ISDIR(change->before.mode) || S_ISDIR(change->after.mode))
        return false;
    for (size_t i = 0; i <= change->inner; i++)
        if (is_object_folder(view, change + i))
            return true;
    return false;
}

void changes_hold_git(struct changes *changes, struct view *view)
{
    struct change *first = NULL;
    const char *folder = NULL;
    each (change, &changes->list) {
        const char *rest = in_git_folder(change->path);
        if (!rest)
            continue;
        if (!folder || !lies_in(change->path, folder)) {
            folder =
                arena_strndup(view->arena, change->path, (size_t)(rest - change->path) - !!*rest);
            first = NULL;
        }
        bool is_removal = removes_objects(view, change);
        for (size_t i = 0; is_removal && i <= change->inner; i++) {
            change_hold(view, change + i, change[i].path + strlen(folder), "deletes a repository");
            change_tie(change, change + i);
        }
        if (is_removal || (change->class != CHANGE_HELD && classify_git(view, change, rest)))
            change_tie(first = first ? first : change, change);
        change += is_removal ? change->inner : 0;
    }
}
