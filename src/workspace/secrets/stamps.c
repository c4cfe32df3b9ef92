/* A repeat search is one stat for each folder and little else, so a large one uses idle cpus. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/minmax.h"
#include "workspace/secrets/search.h"

/* Starting a thread costs as much as a hundred stats. */
enum { FOLDERS_PER_THREAD = 500, MAX_THREADS = 3, BATCH = 16 };

struct check {
    const struct searched_tree *tree;
    atomic_size_t next;
    atomic_bool has_changed;
};

static void check_folder(struct check *check, struct folder_record *folder, int dir,
                         const char *path)
{
    if (!folder->stamp.inode || !stamp_same(folder->stamp, stamp_at(dir, path))) {
        folder->stamp = (struct stamp){0};
        check->has_changed = true;
    }
}

static void *check_batches(void *argument)
{
    struct check *check = argument;
    const folder_list *folders = &check->tree->folders;
    /* With one descriptor for all, the threads would contend for its count of users. */
    scoped_fd root = open(check->tree->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t at; (at = atomic_fetch_add(&check->next, BATCH)) < folders->count;)
        for (size_t end = MIN(at + BATCH, folders->count); at < end; at++)
            check_folder(check, folders->items[at], root, folders->items[at]->text);
    return NULL;
}

/* Left to itself, the kernel often queues a new thread behind the one that has started it. */
static size_t start_threads(struct check *check, pthread_t *threads, size_t wanted, cpu_set_t *cpus)
{
    pthread_attr_t attributes;
    size_t started = 0;
    if (!wanted || sched_getaffinity(0, sizeof *cpus, cpus) < 0)
        return 0;
    cpu_set_t others = *cpus;
    CPU_CLR(sched_getcpu(), &others);
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof others, &others);
    while (started < MIN(wanted, (size_t)CPU_COUNT(&others)) &&
           pthread_create(&threads[started], &attributes, check_batches, check) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    return started;
}

/* A thread that is not done in a moment is waiting for a busy cpu, so it may have this one. */
static void join_thread(pthread_t thread, const cpu_set_t *cpus)
{
    for (int64_t end = clock_now() + MILLISECOND / 10; clock_now() < end;)
        if (pthread_tryjoin_np(thread, NULL) == 0)
            return;
    /* Not one cpu alone: for a thread that has just ended, glibc would set the caller's own. */
    pthread_setaffinity_np(thread, sizeof *cpus, cpus);
    pthread_join(thread, NULL);
}

bool find_changed_folders(const struct searched_tree *tree)
{
    struct check check = {tree, .next = 1};
    check_folder(&check, tree->folders.items[0], AT_FDCWD, tree->root);
    if (tree->folders.count == 1)
        return check.has_changed;

    cpu_set_t cpus;
    pthread_t threads[MAX_THREADS];
    size_t started = start_threads(
        &check, threads, MIN(tree->folders.count / FOLDERS_PER_THREAD, MAX_THREADS), &cpus);
    check_batches(&check);
    while (started)
        join_thread(threads[--started], &cpus);
    return check.has_changed;
}
