/*
 * --disk, and the guard against a sandbox that fills a disk. A user can set no quota, so three
 * measures are put together:
 *
 *   growth   of a file system. It is cheap to ask for, but other programs add to it and mask it.
 *   writes   of the sandbox's processes. They are its own, but count what is overwritten too.
 *   a tally  of its folders. That is exact, and takes a walk.
 *
 * The first two say when a tally is due, and a sandbox is never charged with more than they show.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/minmax.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "limits/disk/tally.h"
#include "limits/watch/processes.h"
#include "spec/units.h"

/* A few processes can fill the page cache at about this rate. */
#define BYTES_PER_MILLISECOND ((int64_t)(4 * MIB))

/* The guard looks closely at a file system that has less than this left. */
#define NEAR ((int64_t)(4 * GIB))

/* A sandbox that has taken less than this has not filled anything. */
#define TRIFLE ((int64_t)MIB)

#define SHORTEST_PAUSE MILLISECOND
#define LONGEST_PAUSE (2 * SECOND)

/* What has happened since some moment, in bytes. */
struct change {
    int64_t growth, writes;
};

struct volume {
    fsid_t id;
    int64_t used, free, reserve;

    /* The guard judges a file system's growth step by step. */
    struct tally tally;
    struct change step, tallied_step; /* the one under way, and the one that is being judged */
    int64_t added;                    /* by the last tally */
    int64_t taken; /* by the sandbox, in the latest steps in all of which it had a main part */
};

struct disk {
    LIST(struct volume) volumes;
    bool counts_characters; /* on some volume the kernel does not count the blocks that are written
                             */
    int64_t writes;         /* of the live processes at the last sample, or -1 if not asked */
    int64_t reserved;       /* by fallocate since then */

    /* For --disk. */
    int64_t limit; /* or 0 */
    struct tally tally;
    int64_t added;
    int64_t activity; /* the larger of growth and writes, over all samples */
    int64_t tallied_activity,
        activity_at_start;   /* at the start of the last tally, and of this one */
    struct change meanwhile; /* since the tally began */
    int64_t settled_for;     /* the end of the latest job */
    int64_t tallied_at;      /* when the last tally began */
    int64_t rest_until;      /* after a tally that found nothing new */
};

static void read_space(struct volume *volume, const struct statfs *system)
{
    int64_t total = (int64_t)system->f_blocks * system->f_frsize;
    volume->free = (int64_t)system->f_bavail * system->f_frsize;
    volume->used = total - (int64_t)system->f_bfree * system->f_frsize +
                   (int64_t)(system->f_files - system->f_ffree) * ENTRY_COST;
    volume->reserve = MIN(MAX(total / 16, MIN(total / 4, 16 * TRIFLE)), 256 * TRIFLE);
}

static bool counts_blocks(const struct statfs *system)
{
    uint32_t type = (uint32_t)system->f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == F2FS_SUPER_MAGIC;
}

/* NFS and FUSE give no id, and are told apart by their size. */
static fsid_t id_of(const struct statfs *system)
{
    bool has_id = memcmp(&system->f_fsid, &(fsid_t){0}, sizeof(fsid_t)) != 0;
    return has_id ? system->f_fsid : (fsid_t){{(int)system->f_type, (int)system->f_blocks}};
}

static struct volume *find_volume(const struct disk *disk, const struct statfs *system)
{
    fsid_t id = id_of(system);
    each (volume, &disk->volumes)
        if (memcmp(&volume->id, &id, sizeof id) == 0)
            return volume;
    return NULL;
}

/* A folder that is not there is either optional, or stops the run when it is mounted. */
static bool add_folder(struct disk *disk, struct arena *arena, const char *folder)
{
    struct statfs system;
    if (statfs(folder, &system) < 0)
        return errno_describes_path(errno);
    struct volume *volume = find_volume(disk, &system);
    if (!volume) {
        volume = list_push(arena, &disk->volumes);
        *volume = (struct volume){id_of(&system), .tally.since = disk->tally.since};
        read_space(volume, &system);
        disk->counts_characters |= !counts_blocks(&system);
    }
    *list_push(arena, &volume->tally.folders) = folder;
    *list_push(arena, &disk->tally.folders) = folder;
    return true;
}

static int64_t time_to_fill(int64_t bytes)
{
    return MIN(bytes / BYTES_PER_MILLISECOND, LONGEST_PAUSE / MILLISECOND) * MILLISECOND;
}

/* The most that the sandbox can have added by now. */
static int64_t at_most(const struct disk *disk)
{
    return disk->added + disk->activity - disk->tallied_activity;
}

static void schedule(struct limits *limits, int64_t cost)
{
    const struct disk *disk = limits->disk;
    int64_t pause = LONGEST_PAUSE;
    if (disk->limit)
        pause = disk->tally.is_running ? 0 : time_to_fill(disk->limit - at_most(disk));
    each (volume, &disk->volumes) {
        if (volume->tally.is_running)
            pause = 0;
        else if (volume->reserve && volume->free > TRIFLE)
            pause = MIN(pause, time_to_fill(MAX(volume->free - NEAR, volume->free / 4)));
    }
    limits->next_disk_check =
        clock_now() + MAX(MAX(pause, SHORTEST_PAUSE), MIN(4 * cost, LONGEST_PAUSE));
}

bool limits_watch_disk(struct limits *limits, uint64_t size, const string_list *folders,
                       struct error *error)
{
    if (size == DISK_UNGUARDED)
        return true;
    struct arena *arena = limits->arena;
    struct disk *disk = arena_alloc(arena, sizeof *disk);
    *disk = (struct disk){.limit = (int64_t)size};
    clock_gettime(CLOCK_REALTIME_COARSE, &disk->tally.since);

    struct table all = {0}, taken = {0};
    each (folder, folders)
        table_add(arena, &all, *folder);
    each (folder, folders)
        if ((same(*folder, "/") || !table_get_above(&all, path_parent(arena, *folder))) &&
            table_add(arena, &taken, *folder) && !add_folder(disk, arena, *folder))
            return fail_errno(error, "find the free space of %s", *folder) ||
                   fail_hint(error, "--disk none does without it");
    if (!disk->volumes.count)
        return true;

    limits->disk = disk;
    /* The first walk of a large tree goes on beside the command. */
    if (disk->limit) {
        tally_start(&disk->tally);
        tally_finish(&disk->tally, NULL, clock_now() + 20 * MILLISECOND, &(int64_t){0});
    }
    schedule(limits, 0);
    return true;
}

/* A process's count includes the children that it has reaped. False if one keeps it to itself. */
static bool count_writes(const struct disk *disk, const struct inside *inside, int64_t *writes)
{
    scoped_arena arena = {0};
    process_list processes = {0};
    bool is_whole = list_processes(&arena, inside, &processes);
    *writes = 0;
    each (process, &processes) {
        char text[256];
        if (!read_entry(inside->proc, process->dir, "io", text, sizeof text))
            is_whole &= errno == ESRCH || !read_status(&arena, inside->proc, process);
        *writes += (int64_t)MAX(text_field(text, "write_bytes:"),
                                disk->counts_characters ? text_field(text, "wchar:") : 0);
    }
    return is_whole;
}

/* Adds what has happened since the last sample to each volume's step, and to the activity. */
static void sample(struct disk *disk, const struct inside *inside)
{
    int64_t growth = 0;
    bool is_near = false;
    each (volume, &disk->volumes) {
        struct statfs system;
        int64_t before = volume->used;
        if (statfs(volume->tally.folders.items[0], &system) == 0)
            read_space(volume, &system);
        growth += MAX(volume->used - before, 0);
        volume->step.growth += volume->used - before;
        disk->meanwhile.growth += volume->used - before;
        is_near |= volume->free < NEAR;
    }

    int64_t before = disk->writes, writes = disk->reserved;
    disk->reserved = 0;
    if (!is_near && !disk->limit)
        disk->writes = -1;
    else if (!count_writes(disk, inside, &disk->writes))
        writes = growth;
    else if (before >= 0)
        writes += MAX(disk->writes - before, 0);
    disk->activity += MAX(growth, writes);
    disk->meanwhile.writes += writes;
    each (volume, &disk->volumes)
        volume->step.writes += writes;
}

/* Takes the result of a tally that has ended by `moment`. */
static void take_tally(struct disk *disk, const struct inside *inside, int64_t moment)
{
    int64_t added, now = clock_now();
    if (!tally_finish(&disk->tally, inside, moment, &added))
        return;
    added = MIN(added, disk->activity);
    disk->rest_until = added > disk->added ? 0 : now + 4 * (now - disk->tally.began);
    disk->added = added;
    disk->tallied_activity = disk->activity_at_start;
    disk->tallied_at = disk->tally.began;
}

/* Unless one is running. In a small tree it is over within a moment. */
static void begin_tally(struct disk *disk, const struct inside *inside)
{
    if (disk->tally.is_running)
        return;
    disk->activity_at_start = disk->activity;
    disk->meanwhile = (struct change){0};
    tally_start(&disk->tally);
    take_tally(disk, inside, clock_now() + MILLISECOND);
}

static bool is_over(struct disk *disk, const struct inside *inside)
{
    take_tally(disk, inside, 0);
    if (disk->added <= disk->limit && at_most(disk) > disk->limit &&
        clock_now() >= disk->rest_until)
        begin_tally(disk, inside);
    return disk->added > disk->limit;
}

/* Whether `added` tells if more than `room` had been added by `moment`. If not, it soon will. */
static bool is_known(struct disk *disk, const struct inside *inside, int64_t room, int64_t moment)
{
    take_tally(disk, inside, 0);
    if (at_most(disk) > room && disk->tallied_at < moment)
        begin_tally(disk, inside);
    return at_most(disk) <= room || disk->tallied_at >= moment;
}

/* In a large tree a fast writer would get far during the walk, and leaves little doubt without it.
 */
static bool outruns_tally(const struct disk *disk)
{
    int64_t room = MAX(disk->limit - disk->added, 64 * TRIFLE);
    return disk->tally.is_running && MIN(disk->meanwhile.growth, disk->meanwhile.writes) > room;
}

/* A quarter, so that several sandboxes which fill a disk together are all ended. */
static bool is_main_part(int64_t part, int64_t growth)
{
    return part >= growth / 4;
}

/* It must also have taken more than is left, so that a disk which was nearly full can be used. */
static bool takes_the_last(const struct volume *volume, int64_t taken)
{
    return volume->free < volume->reserve && taken >= MAX(volume->free, TRIFLE);
}

bool limits_disk_has_room(int fd, uint64_t taken, uint64_t size)
{
    struct statfs system;
    struct volume volume;
    if (fstatfs(fd, &system) < 0 || !system.f_blocks)
        return true;
    read_space(&volume, &system);
    volume.free -= MAX((int64_t)size, (int64_t)system.f_frsize);
    return volume.free > 0 && !takes_the_last(&volume, (int64_t)(taken + size));
}

static void begin_judging(struct volume *volume)
{
    struct change step = volume->step;
    if (step.growth >= 0 && volume->free < NEAR &&
        (volume->tally.is_running || step.growth < MAX(volume->free / 8, TRIFLE / 4)))
        return;
    volume->step = (struct change){0};
    if (step.growth < 0) {
        volume->taken = MAX(volume->taken + step.growth, 0);
    } else if (volume->free >= NEAR || !is_main_part(step.writes, step.growth)) {
        volume->taken = 0;
    } else {
        volume->tallied_step = step;
        tally_start(&volume->tally);
    }
}

static bool is_filling(struct volume *volume, const struct inside *inside)
{
    begin_judging(volume);
    struct change step = volume->step, judged = volume->tallied_step;
    int64_t added;
    bool has_news = tally_finish(&volume->tally, inside, clock_now() + MILLISECOND, &added);
    if (has_news) {
        int64_t part = added == TALLY_UNKNOWN ? added : added - volume->added;
        part = MIN(part, MIN(judged.growth, judged.writes));
        volume->taken = is_main_part(part, judged.growth) ? volume->taken + part : 0;
        volume->added = added == TALLY_UNKNOWN ? volume->added : added;
    } else if (volume->tally.is_running) {
        step = (struct change){step.growth + judged.growth, step.writes + judged.writes};
    }
    /* A long walk is not waited for, where the last one found the sandbox at work. */
    bool goes_on = step.growth > 0 && is_main_part(step.writes, step.growth);
    return volume->taken > 0 && (has_news || goes_on) &&
           takes_the_last(volume, volume->taken + MIN(step.growth, step.writes));
}

void disk_check(struct limits *limits)
{
    struct disk *disk = limits->disk;
    int64_t began = own_cpu_time();
    sample(disk, &limits->inside);
    int64_t cost = own_cpu_time() - began;
    if (disk->limit && (is_over(disk, &limits->inside) || outruns_tally(disk)))
        limits->disk_usage.is_over = true;
    each (volume, &disk->volumes)
        if (is_filling(volume, &limits->inside))
            limits->disk_usage.filled = volume->tally.folders.items[0];
    schedule(limits, cost);
}

/* A short job ends between two samples. */
bool limits_settle(struct limits *limits, int64_t ended)
{
    struct disk *disk = limits->disk;
    if (!disk || !disk->limit || limits->disk_usage.is_over)
        return true;
    /* Once only, since what the disk gains from then on is not this job's. */
    if (disk->settled_for != ended)
        sample(disk, &limits->inside);
    disk->settled_for = ended;
    bool is_settled = is_known(disk, &limits->inside, disk->limit, ended);
    limits->disk_usage.is_over = disk->added > disk->limit;
    return is_settled;
}

void limits_resume(struct limits *limits)
{
    struct disk *disk = limits->disk;
    if (!disk || !disk->limit)
        return;
    int64_t activity = disk->activity;
    sample(disk, &limits->inside);
    disk->activity = activity;
}

bool limits_judge_reserving(struct limits *limits, const char *link, int64_t offset, int64_t size,
                            int64_t asked, bool *is_allowed)
{
    struct disk *disk = limits->disk;
    struct stat file;
    struct statfs system;
    *is_allowed = true;
    if (!disk || stat(link, &file) < 0 || statfs(link, &system) < 0 || !S_ISREG(file.st_mode))
        return true;
    /* Scratch files and memfds count as memory. */
    if ((system.f_type == TMPFS_MAGIC || (uint32_t)system.f_type == HUGETLBFS_MAGIC) &&
        !find_volume(disk, &system))
        return true;

    /* The blocks that the file has are taken to lie at its start. */
    int64_t more =
        MIN(size, TALLY_UNKNOWN) - MIN(size, MAX(file.st_blocks * DEV_BSIZE - offset, 0));
    struct volume after;
    read_space(&after, &system);
    after.free -= more;
    bool is_limited = disk->limit && more > 0;
    if (is_limited && !is_known(disk, &limits->inside, disk->limit - more, asked))
        return false;
    if (is_limited && disk->added > disk->limit - more)
        limits->disk_usage.is_over = true;
    else if (after.reserve && takes_the_last(&after, more))
        limits->disk_usage.filled = read_link(limits->arena, AT_FDCWD, link) ?: "its file";
    else
        disk->reserved += more;

    /* The pauses allow for the speed of writing, and this is faster. */
    *is_allowed = !disk_ends(limits->disk_usage);
    if (!*is_allowed || disk->reserved >= TRIFLE)
        limits->next_disk_check = 0;
    return true;
}

void disk_close(struct disk *disk)
{
    helper_stop(&disk->tally.helper);
    each (volume, &disk->volumes)
        helper_stop(&volume->tally.helper);
}
