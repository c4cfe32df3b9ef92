/*
 * What a job wrote itself is no secret from the next. But the kernel does not record who wrote a
 * file, and the user may save a key while a job runs. So a file that changed during the job counts
 * as the job's only with some further sign of that.
 */
#include "workspace/secrets/written.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/clock.h"
#include "base/path.h"
#include "plan/workspace.h"
#include "workspace/secrets/search.h"

static const int64_t brief_job = SECOND;

/* Files are stamped by a clock that moves in ticks. */
static const int64_t clocks_slack = 50 * MILLISECOND;

/* On these file systems the kernel counts the blocks that a process writes. */
static bool counts_writes(const char *path)
{
    struct statfs system;
    return statfs(path, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            (unsigned)system.f_type == BTRFS_SUPER_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC);
}

static bool was_made_since(const char *folder, int64_t moment)
{
    struct statx status;
    return statx(AT_FDCWD, folder, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) == 0 &&
           status.stx_mask & STATX_BTIME &&
           status.stx_btime.tv_sec * SECOND + status.stx_btime.tv_nsec >= moment;
}

/* Neither process.env nor .env.example has the word .env. */
static bool has_word(const char *text, const char *word)
{
    for (const char *at = text; (at = strstr(at, word)); at++)
        if ((at == text || strchr(" \t\n/=>'\"", at[-1])) &&
            strchr(" \t\n;&|)'\"", at[strlen(word)]))
            return true;
    return false;
}

/* What is known of the job, and the files so far whose author is a guess. */
struct job_facts {
    const char *command;
    int64_t began, duration;
    string_list guessed;
};

/* Whether it adds the file to the memory. */
static bool consider(struct search *search, struct job_facts *job, const char *path)
{
    struct memory *memory = search->memory;
    const char *name = path_below(path, search->plan->workspace);
    struct written_file *before = table_get(&memory->written_by_path, path);
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        stamp_of(&status).changed < job->began ||
        stamp_of(&status).changed > job->began + job->duration + clocks_slack ||
        list_has(&memory->known, name) || list_has(&search->plan->hidden, path) ||
        (before && stamp_same(before->stamp, stamp_of(&status))))
        return false;

    bool is_named = has_word(job->command, path_name(path));
    bool is_long = job->duration > brief_job;
    if (!is_named && is_long && !was_made_since(path_parent(search->arena, path), job->began))
        return false;
    /* A server that is started with `--env-file .env` names a file that the user may save. */
    if ((!is_named || is_long) && !before)
        *list_push(search->arena, &job->guessed) = name;
    /* Of two records for one path the later one counts. */
    *list_push(search->arena, &memory->written) = (struct written_file){path, stamp_of(&status)};
    return true;
}

void remember_written_secrets(const struct plan *plan, const string_list *argv, int64_t start,
                              bool wrote_blocks, struct result *result)
{
    /* Adding to a file that was written a moment ago takes no new block. */
    const struct spec *spec = plan->spec;
    if (!plan->workspace || spec->draft || spec->discard || spec->secrets == SECRETS_SHOW ||
        !(wrote_blocks || plan->git->memory.has_written_files || !counts_writes(plan->workspace)))
        return;
    const struct mount *mount = plan_mount_at(plan, plan->workspace_dest);
    if (!mount || !(mount->flags & MOUNT_WRITABLE))
        return;

    int64_t began = file_time_ago(clock_now() - start);
    scoped_arena arena = {0};
    struct secret_names names = {0};
    struct memory memory = {0};
    struct found found = {0};
    struct error ignored; /* the files stay hidden, which is the safe side */
    struct search search = {plan, &arena, &ignored, &names, &memory, &found};
    secret_names_load(&names, &arena);
    memory_load(&memory, &arena, plan->git->memory.file);
    if (!search_workspace(&search))
        return;

    struct job_facts job = {text_join(&arena, argv, " "), began, result->duration};
    bool has_news = search.effort >= EFFORT_WORTH_SAVING;
    each (path, &found.secrets)
        has_news |= consider(&search, &job, *path);
    if (job.guessed.count)
        result_note(result,
                    "%s%s changed during this run, so hutch takes that for the command's work and "
                    "will not hide it. If it holds a secret of yours, touch it.",
                    text_quote(&arena, job.guessed.items[0]),
                    job.guessed.count > 1
                        ? arena_printf(&arena, " and %zu more", job.guessed.count - 1)
                        : "");
    size_t size;
    const char *bytes = has_news ? memory_format(&memory, &arena, &size) : NULL;
    if (bytes)
        memory_store(plan->git->memory.file, bytes, size);
}
