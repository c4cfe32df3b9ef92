#include "limits/disk/tally.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/folder.h"
#include "base/minmax.h"
#include "limits/watch/processes.h"

enum { MAX_DEPTH = 512 };

static bool is_born_since(const struct statx *file, struct timespec since)
{
    struct statx_timestamp born = file->stx_btime;
    return file->stx_mask & STATX_BTIME &&
           (born.tv_sec > since.tv_sec ||
            (born.tv_sec == since.tv_sec && born.tv_nsec >= since.tv_nsec));
}

/* False if something that the sandbox may have written cannot be seen. */
static bool add_up(struct tally *tally, int dir, const char *name, unsigned depth)
{
    struct statx file;
    if (statx(dir, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_BASIC_STATS | STATX_BTIME,
              &file) < 0)
        return true;
    bool is_folder = S_ISDIR(file.stx_mode);
    uint64_t bytes =
        (file.stx_blocks * DEV_BSIZE + ENTRY_COST) / (is_folder ? 1 : MAX(file.stx_nlink, 1));
    tally->found.all += bytes;
    tally->found.born += is_born_since(&file, tally->since) ? bytes : 0;
    if (!is_folder)
        return true;

    scoped_folder folder;
    if (!folder_take(&folder, openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)))
        return errno == EACCES ? file.stx_uid != getuid() : errno != EMFILE;
    for (const struct dirent64 *entry; (entry = folder_next(&folder));)
        if (depth == MAX_DEPTH || !add_up(tally, folder.fd, entry->d_name, depth + 1))
            return false;
    return true;
}

static bool map_one(const char *file, unsigned id)
{
    char map[32];
    snprintf(map, sizeof map, "%u %u 1", id, id);
    return write_setting(AT_FDCWD, file, map);
}

/* A user namespace lets the walk into the user's own folders that the command has closed. */
static bool walk(void *data, struct error *error)
{
    struct tally *tally = data;
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (uid != 0 && unshare(CLONE_NEWUSER) == 0 &&
        !(write_setting(AT_FDCWD, "/proc/self/setgroups", "deny") &&
          map_one("/proc/self/uid_map", uid) && map_one("/proc/self/gid_map", gid)))
        return fail_errno(error, "map the user");
    each (folder, &tally->folders)
        if (!add_up(tally, AT_FDCWD, *folder, 0))
            return fail(error, "%s cannot be walked", *folder);
    return true;
}

void tally_start(struct tally *tally)
{
    struct helper_task task = {"the count of the sandbox's files", walk, tally, sizeof tally->found,
                               .deadline = clock_now() + 600 * SECOND};
    struct error ignored;
    tally->found.all = tally->found.born = 0;
    tally->is_running = true;
    tally->began = clock_now();
    helper_start(&tally->helper, &task, &ignored);
}

bool tally_finish(struct tally *tally, const struct inside *inside, int64_t moment, int64_t *added)
{
    struct pollfd end = {tally->helper.fd, POLLIN};
    if (!tally->is_running || (tally->helper.pid && poll(&end, 1, clock_poll_timeout(moment)) <= 0))
        return false;
    tally->is_running = false;
    *added = TALLY_UNKNOWN;
    struct error ignored;
    if (!tally->helper.pid || !helper_wait(&tally->helper, &ignored))
        return true;

    /* Before the sandbox stands, no file is its own. */
    if (!tally->has_baseline)
        tally->baseline = tally->found.all - (inside ? tally->found.born : 0);
    tally->has_baseline = true;
    scoped_arena arena = {0};
    process_list processes = {0};
    if (inside && list_processes(&arena, inside, &processes))
        tally->found.all += find_nameless(&arena, inside, &processes, tally->since.tv_sec).on_disk;
    *added = (int64_t)(tally->found.all - tally->baseline);
    return true;
}
