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
#include "workspace/git/formats/pattern.h"

/* Bit N of `states`: the first N parts of the pattern match the way to this folder. */
struct visit {
    const char *path;
    uint64_t states;
    bool link;
};

struct walk {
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

static void arrive(struct walk *walk, const char *dir, const char *name, unsigned char type,
                   uint64_t states)
{
    for (size_t i = 0; i < walk->parts.count; i++)
        if (states & walk->any_depth & bit(i))
            states |= bit(i + 1);

    const char *path = path_join(walk->scratch, dir, name);
    if (states & bit(walk->parts.count)) {
        *list_push(walk->arena, &walk->matches->paths) = path_clean(walk->arena, path);
        return;
    }
    if (type == DT_LNK || type == DT_DIR)
        *list_push(walk->scratch, &walk->pending) = (struct visit){path, states, type == DT_LNK};
}

static uint64_t advance(const struct walk *walk, uint64_t states, const struct dirent64 *entry)
{
    bool open = entry->d_type == DT_DIR && !same(entry->d_name, ".git");
    uint64_t next = open ? states & walk->any_depth : 0;
    for (size_t i = 0; i < walk->parts.count; i++)
        if (states & ~walk->any_depth & bit(i) &&
            (open || walk->literal & bit(i) || i + 1 == walk->parts.count) &&
            fnmatch(walk->parts.items[i], entry->d_name, 0) == 0)
            next |= bit(i + 1);
    return next;
}

static bool cannot_read(struct walk *walk, const char *dir)
{
    if (errno == EACCES)
        *list_push(walk->arena, &walk->matches->closed) = path_clean(walk->arena, dir);
    else if (errno != ENOENT && errno != ENOTDIR)
        return fail_errno(walk->error, "search %s", dir);
    return true;
}

static bool look_up(struct walk *walk, struct visit visit)
{
    const char *name = walk->parts.items[__builtin_ctzll(visit.states)];
    struct stat status;
    if (lstat(path_join(walk->scratch, visit.path, name), &status) < 0)
        return cannot_read(walk, visit.path);
    arrive(walk, visit.path, name, IFTODT(status.st_mode), visit.states << 1);
    return true;
}

static bool look_through(struct walk *walk, struct visit visit)
{
    scoped_folder listing;
    folder_open(&listing, AT_FDCWD, visit.path);
    for (const struct dirent64 *entry; (entry = folder_next(&listing));) {
        if (++walk->entries > MAX_GLOB_ENTRIES)
            return fail(walk->error, "there are more than %d files to search", MAX_GLOB_ENTRIES);
        uint64_t states = advance(walk, visit.states, entry);
        if (states)
            arrive(walk, visit.path, entry->d_name, entry->d_type, states);
    }
    return !listing.failed || cannot_read(walk, visit.path);
}

static bool look(struct walk *walk, struct visit visit)
{
    const char *link = visit.path;
    if (visit.link && !(visit.path = real_path(walk->scratch, link)))
        return is_answer(errno) || fail_errno(walk->error, "follow %s", link);
    bool one_name = __builtin_popcountll(visit.states) == 1 && visit.states & walk->literal;
    return one_name ? look_up(walk, visit) : look_through(walk, visit);
}

bool glob_search(struct arena *arena, const char *base, const char *pattern,
                 struct matches *matches, struct error *error)
{
    scoped_arena scratch = {0};
    struct walk walk = {arena, &scratch, matches, error, text_split(&scratch, pattern, "/")};
    if (walk.parts.count > MAX_GLOB_NAMES)
        return fail(error, "a pattern has at most %d names", MAX_GLOB_NAMES);
    for (size_t i = 0; i < walk.parts.count; i++) {
        walk.any_depth |= same(walk.parts.items[i], "**") ? bit(i) : 0;
        walk.literal |= pattern_is_literal(walk.parts.items[i]) ? bit(i) : 0;
    }

    arrive(&walk, base, "", DT_DIR, bit(0));
    while (walk.pending.count)
        if (!look(&walk, walk.pending.items[--walk.pending.count]))
            return false;
    return true;
}
