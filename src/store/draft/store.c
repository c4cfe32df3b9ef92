#include "store/draft/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "store/draft/side.h"
#include "store/store.h"

/* Bytes of the lock file. The second is held by readers, and against them. */
enum { LOCK_USE, LOCK_SHAPE };

/* Another hutch may drop a draft just as this one opens it, and then it is opened again. */
enum { MAX_ATTEMPTS = 100 };

const char *method_name(enum draft_method method)
{
    return method == DRAFT_COPY ? "copy" : "overlay";
}

static bool is_name(const char *name)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return size && size <= LONGEST_DRAFT_NAME && !name[size] && *name != '.' && *name != '-';
}

static bool lock_byte(const struct store *store, int command, short type, off_t byte)
{
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(store->lock, command, &lock)) == 0;
}

static bool is_linked(int fd)
{
    struct stat status;
    errno = ENOENT;
    return fstat(fd, &status) == 0 && status.st_nlink > 0;
}

static bool open_and_lock(struct store *store, enum store_use use)
{
    store_close(store);
    store->dir = open(store->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (store->dir < 0 && errno == ENOENT && use == STORE_RUN &&
        make_directories(AT_FDCWD, store->path, 0700))
        store->dir = open(store->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (store->dir < 0)
        return false;

    int flags = use == STORE_READ ? O_RDONLY : O_RDWR | O_CREAT;
    store->lock = openat(store->dir, "lock", flags | O_CLOEXEC, 0600);
    if (store->lock < 0 || (use != STORE_READ && !lock_byte(store, F_OFD_SETLK, F_WRLCK, LOCK_USE)))
        return false;
    if (use != STORE_RUN &&
        !lock_byte(store, F_OFD_SETLKW, use == STORE_READ ? F_RDLCK : F_WRLCK, LOCK_SHAPE))
        return false;
    return is_linked(store->lock);
}

static bool fail_unknown(const struct store *store, const struct plan *plan, struct arena *arena,
                         struct error *error)
{
    string_list names = {0};
    store_names(plan, arena, &names, error);
    const char *nearest = text_nearest(store->name, &names);
    fail(error, "%s has no draft named %s", store->workspace, store->name);
    error->code = ENOENT;
    return nearest ? fail_hint(error, "did you mean %s?", nearest)
                   : fail_hint(error, "`hutch draft list` shows those it has");
}

/* Leaves the method at DRAFT_AUTO if there is no such file. */
static bool read_format(struct store *store, struct arena *arena, struct error *error)
{
    char text[128], since[32] = "";
    if (!read_setting(AT_FDCWD, path_join(arena, store->path, "format"), text, sizeof text))
        return errno == ENOENT || fail_errno(error, "read %s/format", store->path);

    uint64_t format = text_field(text, "format");
    if (format > DRAFT_FORMAT)
        return fail(error, "draft %s is in format %" PRIu64 "; use the newer hutch that made it",
                    store->name, format);
    for (enum draft_method method = DRAFT_OVERLAY; method <= DRAFT_COPY; method++)
        if (strstr(text, arena_printf(arena, "\nmethod %s\n", method_name(method))))
            store->method = method;
    if (!format || store->method == DRAFT_AUTO ||
        (store->lock >= 0 && pread(store->lock, since, sizeof since - 1, 0) < 0))
        return fail(error, "draft %s is damaged; its files are in %s/files", store->name,
                    store->path);
    store->created = (time_t)text_field(text, "created");
    store->since = strtoll(since, NULL, 10);
    return true;
}

/* All but the lock, which must outlast the rest. */
static bool clear(const struct store *store)
{
    scoped_arena arena = {0};
    string_list names = {0};
    if (!list_directory(&arena, store->dir, ".", &names))
        return false;
    each (name, &names)
        if (!same(*name, "lock") && !remove_all(store->dir, *name))
            return false;
    return true;
}

static bool locate(struct store *store, const struct plan *plan, const char *name,
                   struct arena *arena, struct error *error)
{
    *store = NO_STORE;
    if (!is_name(name))
        return fail(error,
                    "%s cannot name a draft; use up to %d letters, digits, dots, dashes and "
                    "underscores, with no dot or dash at the start",
                    text_quote(arena, name), LONGEST_DRAFT_NAME);
    store->name = name;
    store->workspace = plan->workspace;
    store->path = path_join(arena, store_path(plan, arena, "drafts"), name);
    return true;
}

bool store_peek(struct store *store, const struct plan *plan, const char *name, struct arena *arena,
                struct error *error)
{
    if (name)
        return locate(store, plan, name, arena, error) && read_format(store, arena, error);
    *store = NO_STORE;
    store->path = arena_printf(arena, "%s/discard/%d-%" PRIx64, plan->caller.state_dir, getpid(),
                               (uint64_t)clock_now());
    return true;
}

bool store_open(struct store *store, const struct plan *plan, const char *name, enum store_use use,
                struct arena *arena, struct error *error)
{
    if (!locate(store, plan, name, arena, error))
        return false;
    for (int attempt = 1; !open_and_lock(store, use); attempt++) {
        if (errno == EAGAIN)
            return fail(error,
                        "draft %s is in use by a sandbox or another hutch draft command; "
                        "try again when that has ended",
                        name);
        if (errno == ENOENT && use != STORE_RUN)
            return fail_unknown(store, plan, arena, error);
        if (errno != ENOENT || attempt == MAX_ATTEMPTS)
            return fail_errno(error, "open the draft %s", store->path);
    }
    if (use == STORE_DROP)
        return true;
    if (!read_format(store, arena, error))
        return false;
    if (store->method != DRAFT_AUTO)
        return true;

    /* Whatever is here was left by a killed attempt to make or to drop a draft. */
    if (use == STORE_RUN) {
        string_list names = {0};
        store->has_leftovers = !list_directory(arena, store->dir, ".", &names) || names.count > 1;
        return true;
    }
    if (use != STORE_READ && !store_drop(store, error))
        return false;
    return fail_unknown(store, plan, arena, error);
}

static int lock_directory(int at, const char *path)
{
    scoped_fd dir = openat(at, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir >= 0 && flock(dir, LOCK_EX | LOCK_NB) == 0 && is_linked(dir) ? fd_take(&dir) : -1;
}

/* A draft of --discard that nobody has locked was left by a killed run. Says if there is one. */
static bool sweep(int at, const char *folder, bool removing)
{
    scoped_arena arena = {0};
    string_list names = {0};
    bool found = false;
    scoped_fd dir = openat(at, folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    list_directory(&arena, dir, ".", &names);
    each (name, &names) {
        scoped_fd orphan = lock_directory(dir, *name);
        found = found || orphan >= 0;
        if (orphan >= 0 && removing)
            remove_all(dir, *name);
    }
    return found;
}

bool store_clear_leftovers(const struct store *store)
{
    if (store->has_leftovers && !store->name)
        sweep(store->dir, "..", true);
    return !store->has_leftovers || clear(store);
}

bool store_open_temporary(struct store *store, const struct plan *plan, const char *path,
                          struct arena *arena, struct error *error)
{
    const char *folder = path_parent(arena, path);
    *store = NO_STORE;
    store->workspace = plan->workspace;
    store->path = path;
    store->has_leftovers = sweep(AT_FDCWD, folder, false);

    bool made =
        mkdir(path, 0700) == 0 ||
        (errno == ENOENT && make_directories(AT_FDCWD, folder, 0700) && mkdir(path, 0700) == 0);
    if (made && (store->dir = lock_directory(AT_FDCWD, path)) >= 0)
        return true;
    /* Another run's sweep may come between making the directory and locking it. */
    if (made ? errno == ENOENT : errno == EEXIST)
        errno = EAGAIN;
    return fail_errno(error, "make a draft in %s", folder);
}

bool store_open_nameless(struct store *store, const struct plan *plan, struct arena *arena,
                         struct error *error)
{
    *store = NO_STORE;
    store->workspace = plan->workspace;
    const char *folder = path_join(arena, plan->caller.state_dir, "discard");
    sweep(AT_FDCWD, folder, true);

    /* Another run's sweep may come between making the directory and locking it. */
    for (int attempt = 0; store->dir < 0 && attempt < MAX_ATTEMPTS; attempt++) {
        char *path = arena_printf(arena, "%s/XXXXXX", folder);
        if (mkdtemp(path))
            store->dir = lock_directory(AT_FDCWD, path);
        else if (errno != ENOENT || !make_directories(AT_FDCWD, folder, 0700))
            break;
        store->path = path;
    }
    return store->dir >= 0 || fail_errno(error, "make a draft in %s", folder);
}

void store_close(struct store *store)
{
    fd_close(&store->lock);
    fd_close(&store->dir);
}

bool store_names(const struct plan *plan, struct arena *arena, string_list *names,
                 struct error *error)
{
    const char *folder = store_path(plan, arena, "drafts");
    string_list all = {0};
    if (!list_directory(arena, AT_FDCWD, folder, &all) && errno != ENOENT)
        return fail_errno(error, "list %s", folder);
    each (name, &all)
        if (is_name(*name) && access(arena_printf(arena, "%s/%s/format", folder, *name), F_OK) == 0)
            *list_push(arena, names) = *name;
    sort_names(names);
    return true;
}

bool store_set_method(struct store *store, enum draft_method method, struct error *error)
{
    store->method = method;
    if (!store->name)
        return true;
    if (!store->created)
        store->created = time(NULL);

    scoped_fd fd = openat(store->dir, "next", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 ||
        dprintf(fd, "format %d\nmethod %s\ncreated %lld\n", DRAFT_FORMAT, method_name(method),
                (long long)store->created) < 0 ||
        renameat(store->dir, "next", store->dir, "format") < 0)
        return fail_errno(error, "write %s/format", store->path);
    return true;
}

int64_t store_clock(const struct store *store)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);

    /*
     * Files get their times from a clock that lags by up to a tick. Since Linux 6.13 a file that is
     * changed, looked at and changed again within one tick gets the exact time, and no file gets an
     * earlier one after that.
     */
    struct stat status;
    for (int round = 0; round < 3 && store->name; round++)
        if (futimens(store->lock, NULL) < 0 || fstat(store->lock, &status) < 0 ||
            status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec >=
                now.tv_sec * SECOND + now.tv_nsec)
            break;
    return now.tv_sec * SECOND + now.tv_nsec;
}

bool store_set_since(struct store *store, int64_t since, struct error *error)
{
    char text[32];
    int size = snprintf(text, sizeof text, "%019" PRId64 "\n", since);
    if (store->name && pwrite(store->lock, text, (size_t)size, 0) != size)
        return fail_errno(error, "write %s/lock", store->path);
    store->since = since;
    return true;
}

bool store_exclude_readers(const struct store *store, bool exclude, struct error *error)
{
    return !store->name ||
           lock_byte(store, F_OFD_SETLKW, exclude ? F_WRLCK : F_UNLCK, LOCK_SHAPE) ||
           fail_errno(error, "lock %s", store->path);
}

int store_lock_workspace(const struct store *store, struct error *error)
{
    scoped_fd drafts = openat(store->dir, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (drafts >= 0 && TEMP_FAILURE_RETRY(flock(drafts, LOCK_EX)) == 0)
        return fd_take(&drafts);
    fail_errno(error, "lock the drafts of %s", store->workspace);
    return -1;
}

bool store_is_in_use(const struct store *store)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = LOCK_USE, .l_len = 1};
    return fcntl(store->lock, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool store_drop(struct store *store, struct error *error)
{
    /* The format goes first: half a draft would pass for one with other changes. */
    if (!remove_all(store->dir, "format") || !clear(store) || !remove_all(store->dir, "lock"))
        return fail_errno(error, "remove %s", store->path);
    /* This fails if a new run has moved in already. */
    rmdir(store->path);
    return true;
}
