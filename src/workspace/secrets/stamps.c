/* A repeat search is one stat for each folder and little else, so a large one uses idle cpus. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "base/fd.h"
#include "workspace/secrets/search.h"

/* Starting a thread costs as much as a hundred stats. */
enum { FOLDERS_PER_THREAD = 400, MAX_THREADS = 4, BATCH = 32 };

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

bool find_changed_folders(const struct searched_tree *tree)
{
    struct check check = {tree, .next = 1};
    size_t count = tree->folders.count, wanted = 0, started = 0;
    check_folder(&check, tree->folders.items[0], AT_FDCWD, tree->root);
    if (count == 1)
        return check.has_changed;

    cpu_set_t cpus;
    pthread_t threads[MAX_THREADS - 1];
    if (count >= 2 * FOLDERS_PER_THREAD && sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        wanted = MIN(MIN(count / FOLDERS_PER_THREAD, MAX_THREADS), (size_t)CPU_COUNT(&cpus)) - 1;
    while (started < wanted && pthread_create(&threads[started], NULL, check_batches, &check) == 0)
        started++;
    check_batches(&check);
    while (started)
        pthread_join(threads[--started], NULL);
    return check.has_changed;
}
