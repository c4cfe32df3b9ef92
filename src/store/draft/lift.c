#include "store/draft/lift.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/kernel.h"

enum { DEEPEST_LIFT = 256 };

static int open_entry(int dir, const char *name)
{
    return sys_openat2(dir, name, O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

/* This is the slow part and the one that can fail, and nothing of it shows. */
static bool copy_up(int parent, const char *name, int depth)
{
    scoped_fd entry = open_entry(parent, name);
    struct stat status;
    if (entry < 0 || depth > DEEPEST_LIFT || fstat(entry, &status) < 0 ||
        fchownat(entry, "", -1, -1, AT_EMPTY_PATH) < 0)
        return false;
    scoped_arena arena = {0};
    string_list names = {0};
    if (S_ISDIR(status.st_mode) && !list_directory(&arena, entry, ".", &names))
        return false;
    each (inner, &names)
        if (!copy_up(entry, *inner, depth + 1))
            return false;
    return true;
}

static bool set_mode(int dir, const char *name, mode_t mode)
{
    return fchmodat(dir, name, mode & ALLPERMS, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Entry by entry. The new directory may exist already, so this also undoes a move that failed. */
static bool move_directory(int from, const char *name, int to, const char *new_name, int depth)
{
    scoped_arena arena = {0};
    string_list names = {0};
    struct stat status;
    scoped_fd source = open_entry(from, name);
    if (source < 0 || depth > DEEPEST_LIFT || fstat(source, &status) < 0 ||
        !list_directory(&arena, source, ".", &names) ||
        (mkdirat(to, new_name, S_IRWXU) < 0 && errno != EEXIST))
        return false;

    scoped_fd target = open_entry(to, new_name);
    bool moved = target >= 0 && set_mode(from, name, status.st_mode | S_IRWXU) &&
                 set_mode(to, new_name, S_IRWXU);
    each (inner, &names)
        moved = moved && (renameat2(source, *inner, target, *inner, RENAME_NOREPLACE) == 0 ||
                          move_directory(source, *inner, target, *inner, depth + 1));
    const struct timespec times[] = {status.st_atim, status.st_mtim};
    utimensat(to, new_name, times, AT_SYMLINK_NOFOLLOW);
    return set_mode(to, new_name, status.st_mode) && moved &&
           unlinkat(from, name, AT_REMOVEDIR) == 0;
}

void lift_directory(int parent, const char *name)
{
    char spare[64];
    snprintf(spare, sizeof spare, ".%" PRIx64 ".hutch-move", (uint64_t)clock_now());
    if (copy_up(parent, name, 0) &&
        !(move_directory(parent, name, parent, spare, 0) &&
          renameat2(parent, spare, parent, name, RENAME_NOREPLACE) == 0))
        move_directory(parent, spare, parent, name, 0);
}
