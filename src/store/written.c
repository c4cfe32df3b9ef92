/* Records the folders that a run can write to, for the reason that spec/links.h gives. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "spec/links.h"
#include "store/store.h"

/* Temporary workspaces come and go by the thousand. */
static void sweep(struct arena *arena, const char *records)
{
    string_list names = {0};
    list_directory(arena, AT_FDCWD, records, &names);
    each (name, &names) {
        const char *record = path_join(arena, records, *name);
        if (access(record, F_OK) < 0 && errno == ENOENT)
            unlink(record);
    }
}

/* True if it is time for a sweep, as it is after one new record in 256. */
static bool record(const struct plan *plan, struct arena *arena, const char *folder)
{
    /* A run that can write to the whole home needs no link to reach what is there. */
    const char *state = plan->caller.state_dir, *link = written_record(arena, state, folder);
    if (path_within(plan->caller.home, folder) || path_within(folder, state) ||
        faccessat(AT_FDCWD, link, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return false;
    const char *records = path_parent(arena, link);
    return store_own_base(arena, records) && make_directories(AT_FDCWD, records, 0700) &&
           symlink(folder, link) == 0 && ends_with(link, "00");
}

void store_record_written(const struct plan *plan, struct arena *arena)
{
    /* What is planted in a draft arrives when that is applied. */
    bool is_due = plan->spec->draft && record(plan, arena, plan->workspace);
    each (mount, &plan->mounts)
        if (mount->kind == MOUNT_BIND && mount->flags & MOUNT_WRITABLE)
            is_due |= record(plan, arena, mount->source);
    if (is_due)
        sweep(arena, path_join(arena, plan->caller.state_dir, "written"));
}
