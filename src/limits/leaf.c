#include "limits/leaf.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/text.h"

#define PREFIX "hutch-run-"

enum { NAME_DIGITS = 16, MAKE_ATTEMPTS = 16, LIVE_PER_SWEEP = 8 };

bool has_word(const char *words, const char *word)
{
    for (size_t size; *words; words += size + (words[size] != '\0')) {
        size = strcspn(words, ", \n");
        if (size == strlen(word) && starts_with(words, word))
            return true;
    }
    return false;
}

bool set_number(int dir, const char *file, uint64_t number, struct error *error)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    return write_setting(dir, file, text) || fail_errno(error, "set %s to %s", file, text);
}

static int open_locked(int parent, const char *name)
{
    scoped_fd dir = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir >= 0 && flock(dir, LOCK_EX | LOCK_NB) == 0 ? fd_take(&dir) : -1;
}

static bool try_to_make(struct leaf *leaf)
{
    snprintf(leaf->name, sizeof leaf->name, PREFIX "%0*" PRIx64, NAME_DIGITS, clock_now());
    if (mkdirat(leaf->parent, leaf->name, 0755) < 0)
        return false;

    /* Until it is locked the leaf looks dead, so a sweep may have taken it. */
    scoped_fd dir = open_locked(leaf->parent, leaf->name);
    if (dir >= 0 && faccessat(leaf->parent, leaf->name, F_OK, 0) == 0) {
        leaf->dir = fd_take(&dir);
        return true;
    }
    int cause = errno;
    unlinkat(leaf->parent, leaf->name, AT_REMOVEDIR);
    errno = cause;
    return false;
}

bool leaf_make(struct leaf *leaf, int parent, struct error *error)
{
    *leaf = (struct leaf){.parent = parent, .dir = -1};
    for (int attempt = 0; attempt < MAKE_ATTEMPTS; attempt++) {
        if (try_to_make(leaf))
            return true;
        if (errno != EEXIST && errno != ENOENT && errno != ENODEV && errno != EWOULDBLOCK)
            break;
    }
    return fail_errno(error, "make a cgroup for the sandbox");
}

uint64_t leaf_read(int dir, const char *file, const char *key)
{
    char text[256];
    read_setting(dir, file, text, sizeof text);
    return key ? text_field(text, key) : strtoull(text, NULL, 10);
}

/*
 * On some kernels a process leaves its cgroup only with its last context switch, which can come
 * just after it was reaped. That is worth a few milliseconds at most, for a later run's sweep
 * removes a leaf that outlasts them.
 */
void leaf_remove(struct leaf *leaf)
{
    if (leaf->dir < 0)
        return;
    int64_t pause = MILLISECOND / 64;
    while (unlinkat(leaf->parent, leaf->name, AT_REMOVEDIR) < 0 && errno == EBUSY &&
           (pause *= 2) <= 4 * MILLISECOND)
        nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
    fd_close(&leaf->dir);
}

static bool is_leaf_name(const char *name)
{
    if (!starts_with(name, PREFIX))
        return false;
    const char *digits = name + strlen(PREFIX);
    return strspn(digits, "0123456789abcdef") == NAME_DIGITS && !digits[NAME_DIGITS];
}

/*
 * A sweep stops after a few live leaves, so that it stays cheap among many runs. Each sweep starts
 * at another place in the list, so that every dead leaf is reached in the end.
 */
void leaf_sweep(const struct leaf *leaf)
{
    /* A directory has two links and one for each child. Most often there is no child but ours. */
    struct stat parent;
    if (fstat(leaf->parent, &parent) < 0 || parent.st_nlink == (leaf->dir < 0 ? 2U : 3U))
        return;

    scoped_arena scratch = {0};
    string_list names = {0};
    if (!list_directory(&scratch, leaf->parent, ".", &names))
        return;

    size_t start = (size_t)clock_now() / 1000;
    for (size_t i = 0, live = 0; i < names.count && live < LIVE_PER_SWEEP; i++) {
        const char *name = names.items[(start + i) % names.count];
        if (!is_leaf_name(name) || same(name, leaf->name))
            continue;
        scoped_fd dir = open_locked(leaf->parent, name);
        if (dir < 0 || unlinkat(leaf->parent, name, AT_REMOVEDIR) < 0)
            live++;
    }
}
