#include "workspace/glob.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/folder.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"

/* Bit N of `states`: the first N parts of the pattern match the way to this folder. */
struct visit {
    const char *path;
    uint64_t states;
    bool link;
};

struct glob {
    struct arena *arena, *scratch;
    struct matches *matches;
    struct error *error;
    string_list parts;
    uint64_t any_depth, literal; /* the parts that are "**", and those without wildcards */
    LIST(struct visit) pending;
    size_t entries;
};

static uint64_t bit(size_t number)
{
    return UINT64_C(1) << number;
}

static void arrive(struct glob *glob, const char *dir, const char *name, unsigned char type,
                   uint64_t states)
{
    for (size_t i = 0; i < glob->parts.count; i++)
        if (states & glob->any_depth & bit(i))
            states |= bit(i + 1);

    const char *path = path_join(glob->scratch, dir, name);
    if (states & bit(glob->parts.count))
        *list_push(glob->arena, &glob->matches->paths) = path_clean(glob->arena, path);
    else if (type == DT_LNK || type == DT_DIR)
        *list_push(glob->scratch, &glob->pending) = (struct visit){path, states, type == DT_LNK};
}

static uint64_t advance(const struct glob *glob, uint64_t states, const struct dirent64 *entry)
{
    bool open = entry->d_type == DT_DIR && !same(entry->d_name, ".git");
    uint64_t next = open ? states & glob->any_depth : 0;
    for (size_t i = 0; i < glob->parts.count; i++)
        if (states & ~glob->any_depth & bit(i) &&
            (open || glob->literal & bit(i) || i + 1 == glob->parts.count) &&
            fnmatch(glob->parts.items[i], entry->d_name, 0) == 0)
            next |= bit(i + 1);
    return next;
}

static bool cannot_read(struct glob *glob, const char *dir)
{
    if (errno == EACCES)
        *list_push(glob->arena, &glob->matches->closed) = path_clean(glob->arena, dir);
    else if (errno != ENOENT && errno != ENOTDIR)
        return fail_errno(glob->error, "search %s", dir);
    return true;
}

static bool look_up(struct glob *glob, struct visit visit)
{
    const char *name = glob->parts.items[__builtin_ctzll(visit.states)];
    struct stat status;
    if (lstat(path_join(glob->scratch, visit.path, name), &status) < 0)
        return cannot_read(glob, visit.path);
    arrive(glob, visit.path, name, IFTODT(status.st_mode), visit.states << 1);
    return true;
}

static bool look_through(struct glob *glob, struct visit visit)
{
    scoped_folder folder;
    folder_open(&folder, AT_FDCWD, visit.path);
    for (const struct dirent64 *entry; (entry = folder_next(&folder));) {
        if (++glob->entries > MAX_GLOB_ENTRIES)
            return fail(glob->error, "there are more than %d files to search", MAX_GLOB_ENTRIES);
        uint64_t states = advance(glob, visit.states, entry);
        if (states)
            arrive(glob, visit.path, entry->d_name, entry->d_type, states);
    }
    return !folder.failed || cannot_read(glob, visit.path);
}

static bool look(struct glob *glob, struct visit visit)
{
    const char *link = visit.path;
    if (visit.link && !(visit.path = real_path(glob->scratch, link)))
        return errno_describes_path(errno) || fail_errno(glob->error, "follow %s", link);
    bool one_name = __builtin_popcountll(visit.states) == 1 && visit.states & glob->literal;
    return one_name ? look_up(glob, visit) : look_through(glob, visit);
}

bool glob_search(struct arena *arena, const char *base, const char *pattern,
                 struct matches *matches, struct error *error)
{
    scoped_arena scratch = {0};
    struct glob glob = {arena, &scratch, matches, error, text_split(&scratch, pattern, "/")};
    if (glob.parts.count > MAX_GLOB_NAMES)
        return fail(error, "a pattern has at most %d names", MAX_GLOB_NAMES);
    for (size_t i = 0; i < glob.parts.count; i++) {
        glob.any_depth |= same(glob.parts.items[i], "**") ? bit(i) : 0;
        glob.literal |= strpbrk(glob.parts.items[i], "*?[\\") ? 0 : bit(i);
    }

    arrive(&glob, base, "", DT_DIR, bit(0));
    while (glob.pending.count)
        if (!look(&glob, glob.pending.items[--glob.pending.count]))
            return false;
    return true;
}
