#include "spec/links.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "base/walk.h"

const char *written_record(struct arena *arena, const char *state, const char *folder)
{
    return arena_printf(arena, "%s/written/%016" PRIx64, state, digest_text(0, folder));
}

const char *written_folder_of(struct arena *arena, const char *state, const char *link)
{
    /* Some file systems round their times down, by up to two seconds. */
    int64_t made = stamp_at(AT_FDCWD, link).changed;
    made += made % SECOND ? 0 : 2 * SECOND;
    for (const char *folder = link; (folder = path_parent(arena, folder))[1];) {
        struct stamp record = stamp_at(AT_FDCWD, written_record(arena, state, folder));
        if (record.inode ? record.changed <= made : !errno_describes_path(errno))
            return folder;
    }
    return NULL;
}

bool link_leaves(struct arena *arena, const char *link, const char *folder)
{
    struct walk to = walk_path(arena, path_parent(arena, link), path_name(link));
    return !to.type || !path_within(to.path, folder);
}

bool fail_planted(struct arena *arena, const char *link, struct error *error)
{
    fail(error,
         "%s is a symbolic link to %s, in a place where a sandbox could have put it; if you trust "
         "it, name its target instead",
         link, read_link(arena, AT_FDCWD, link) ?: "something");
    error->code = ELOOP;
    return false;
}

const char *cwd_as_named(char *const *env, const char *cwd)
{
    const char *named = env_get(env, "PWD");
    struct stat there, here;
    return named && named[0] == '/' && !same(named, cwd) && stat(named, &there) == 0 &&
                   stat(cwd, &here) == 0 && there.st_dev == here.st_dev &&
                   there.st_ino == here.st_ino
               ? named
               : cwd;
}
