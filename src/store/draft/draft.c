#include "store/draft/draft.h"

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
#include "base/stamp.h"
#include "base/text.h"
#include "store/draft/holder.h"
#include "store/draft/side.h"
#include "store/store.h"

/* Bytes of the lock file. The second is held by readers, and against them. */
enum { LOCK_USE, LOCK_SHAPE, LOCK_BASES };

/* Another hutch may drop a draft just as this one opens it, and then it is opened again. */
enum { MAX_ATTEMPTS = 100 };

const char *method_name(enum draft_method method)
{
    return method == DRAFT_COPY ? "copy" : "overlay";
}

uint64_t undo_number(const char *name)
{
    const char *sign = strchr(name, '@');
    uint64_t number;
    return sign && text_to_number(sign + 1, UINT32_MAX, &number) ? number : 0;
}

static bool is_name(const char *name)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return size && size <= LONGEST_DRAFT_NAME && *name != '.' && *name != '-' &&
           (!name[size] || (name[size] == '@' && undo_number(name)));
}

static bool lock_byte(const struct draft *draft, int command, short type, off_t byte)
{
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(draft->lock, command, &lock)) == 0;
}

static bool is_linked(int fd)
{
    struct stat status;
    errno = ENOENT;
    return fstat(fd, &status) == 0 && status.st_nlink > 0;
}

static bool creates(enum draft_use use)
{
    return use == USE_RUN || use == USE_TAKE;
}

/* Fails with EAGAIN if another has the draft, and with ENOENT if it is worth another try. */
static bool take_use(struct draft *draft, enum draft_use use)
{
    if (lock_byte(draft, F_OFD_SETLK, F_WRLCK, LOCK_USE))
        return true;
    if (errno != EAGAIN || (use != USE_BORROW && use != USE_TAKE))
        return false;
    if ((draft->holder = holder_ask(draft->dir, use == USE_TAKE ? LOAN_RELEASE : LOAN_PAUSE)) < 0) {
        errno = errno == ECONNRESET ? ENOENT : EAGAIN;
        return false;
    }
    draft->is_mounted = use == USE_BORROW;
    return draft->is_mounted ? lock_byte(draft, F_OFD_SETLKW, F_WRLCK, LOCK_BASES)
                             : lock_byte(draft, F_OFD_SETLK, F_WRLCK, LOCK_USE);
}

static bool open_and_lock(struct draft *draft, enum draft_use use)
{
    draft_close(draft);
    draft->dir = open(draft->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (draft->dir < 0 && errno == ENOENT && creates(use) &&
        make_directories(AT_FDCWD, draft->path, 0700))
        draft->dir = open(draft->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (draft->dir < 0)
        return false;

    int flags = use == USE_READ ? O_RDONLY : O_RDWR | O_CREAT;
    draft->lock = openat(draft->dir, "lock", flags | O_CLOEXEC, 0600);
    if (draft->lock < 0 || (use != USE_READ && !take_use(draft, use)))
        return false;
    if (!creates(use) &&
        !lock_byte(draft, F_OFD_SETLKW, use == USE_READ ? F_RDLCK : F_WRLCK, LOCK_SHAPE))
        return false;
    return is_linked(draft->lock);
}

static bool fail_unknown(const struct draft *draft, const struct plan *plan, struct arena *arena,
                         struct error *error)
{
    string_list names = {0};
    draft_names(plan, undo_number(draft->name) ? "undo" : "drafts", arena, &names, error);
    const char *nearest = text_nearest(draft->name, &names);
    fail(error, "%s has no draft named %s", draft->workspace, draft->name);
    error->code = ENOENT;
    return nearest ? fail_hint(error, "did you mean %s?", nearest)
                   : fail_hint(error, "`hutch draft list` shows those it has");
}

/* Leaves the method at DRAFT_AUTO if there is no such file. */
static bool read_format(struct draft *draft, struct arena *arena, struct error *error)
{
    char text[256], since[64] = "", *rest;
    if (!read_setting(AT_FDCWD, path_join(arena, draft->path, "format"), text, sizeof text))
        return errno == ENOENT || fail_errno(error, "read %s/format", draft->path);

    uint64_t format = text_field(text, "format");
    if (format > DRAFT_FORMAT)
        return fail(error, "draft %s is in format %" PRIu64 "; use the newer hutch that made it",
                    draft->name, format);
    for (enum draft_method method = DRAFT_OVERLAY; method <= DRAFT_COPY; method++)
        if (strstr(text, arena_printf(arena, "\nmethod %s\n", method_name(method))))
            draft->method = method;
    if (!format || draft->method == DRAFT_AUTO ||
        (draft->lock >= 0 && pread(draft->lock, since, sizeof since - 1, 0) < 0))
        return fail(error, "draft %s is damaged; its files are in %s/files", draft->name,
                    draft->path);
    draft->created = (time_t)text_field(text, "created");
    draft->top_mode = (mode_t)text_field(text, "mode");
    draft->kept_size = text_field(text, "kept");
    draft->since = strtoll(since, &rest, 10);
    draft->top_inode = strtoull(rest, NULL, 10);
    return true;
}

/* All but `spared` and the lock, which must outlast the rest. */
static bool clear(const struct draft *draft, const char *spared)
{
    scoped_arena arena = {0};
    string_list names = {0};
    if (!list_directory(&arena, draft->dir, ".", &names))
        return false;
    each (name, &names)
        if (!same(*name, "lock") && !same(*name, spared) && !remove_all(draft->dir, *name))
            return false;
    return true;
}

static bool locate(struct draft *draft, const struct plan *plan, const char *name,
                   struct arena *arena, struct error *error)
{
    *draft = NO_DRAFT;
    if (!is_name(name) || (name == plan->spec->draft && undo_number(name)))
        return fail(error,
                    "%s cannot name a draft; use up to %d letters, digits, dots, dashes and "
                    "underscores, with no dot or dash at the start",
                    text_quote(arena, name), LONGEST_DRAFT_NAME);
    draft->name = name;
    draft->workspace = plan->workspace;
    draft->path =
        path_join(arena, store_path(plan, arena, undo_number(name) ? "undo" : "drafts"), name);
    return true;
}

bool draft_peek(struct draft *draft, const struct plan *plan, struct arena *arena,
                struct error *error)
{
    if (plan->spec->draft)
        return locate(draft, plan, plan->spec->draft, arena, error) &&
               read_format(draft, arena, error);
    *draft = NO_DRAFT;
    draft->path = arena_printf(arena, "%s/discard/%d-%" PRIx64, plan->caller.state_dir, getpid(),
                               (uint64_t)clock_now());
    return true;
}

bool draft_choose_method(const struct draft *draft, const struct plan *plan,
                         enum draft_method *method, struct error *error)
{
    enum draft_method wanted = plan->spec->draft_by;
    if (draft->method == DRAFT_COPY && wanted == DRAFT_OVERLAY)
        return fail(error, "draft %s is a copy and stays one; leave out --draft-by overlay",
                    draft->name);
    *method = wanted == DRAFT_AUTO ? draft->method : wanted;
    if (*method != DRAFT_AUTO)
        return true;

    /* An overlay cannot change the files of another owner or group. */
    struct stat top;
    if (stat(plan->workspace, &top) < 0)
        return fail_errno(error, "look at %s", plan->workspace);
    bool owned = top.st_uid == plan->identity.host_uid && top.st_gid == plan->identity.host_gid;
    *method = owned ? DRAFT_OVERLAY : DRAFT_COPY;
    return true;
}

bool draft_open(struct draft *draft, const struct plan *plan, const char *name, enum draft_use use,
                struct arena *arena, struct error *error)
{
    if (!locate(draft, plan, name, arena, error))
        return false;
    for (int attempt = 1; !open_and_lock(draft, use); attempt++) {
        if (errno == EAGAIN)
            return fail(error,
                        "draft %s is in use by a sandbox or another hutch draft command; "
                        "try again when that has ended",
                        name);
        if (errno == ENOENT && !creates(use) && draft->lock < 0)
            return fail_unknown(draft, plan, arena, error);
        if (errno != ENOENT || attempt == MAX_ATTEMPTS)
            return fail_errno(error, "open the draft %s", draft->path);
    }
    if (use == USE_DROP)
        return true;
    if (!read_format(draft, arena, error))
        return false;
    if (draft->method != DRAFT_AUTO)
        return true;

    /* Whatever is here was left by a killed attempt to make or to drop a draft. */
    if (creates(use)) {
        string_list names = {0};
        draft->has_leftovers = !list_directory(arena, draft->dir, ".", &names) || names.count > 1;
        return true;
    }
    if (use != USE_READ && !draft_drop(draft, error))
        return false;
    return fail_unknown(draft, plan, arena, error);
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

static bool clear_leftovers(const struct draft *draft)
{
    if (draft->has_leftovers && !draft->name)
        sweep(draft->dir, "..", true);
    return !draft->has_leftovers || clear(draft, "");
}

bool draft_open_temporary(struct draft *draft, const struct plan *plan, const char *path,
                          struct arena *arena, struct error *error)
{
    const char *folder = path_parent(arena, path);
    *draft = NO_DRAFT;
    draft->workspace = plan->workspace;
    draft->path = path;
    draft->has_leftovers = sweep(AT_FDCWD, folder, false);

    bool made =
        mkdir(path, 0700) == 0 ||
        (errno == ENOENT && make_directories(AT_FDCWD, folder, 0700) && mkdir(path, 0700) == 0);
    if (made && (draft->dir = lock_directory(AT_FDCWD, path)) >= 0)
        return true;
    /* Another run's sweep may come between making the directory and locking it. */
    if (made ? errno == ENOENT : errno == EEXIST)
        errno = EAGAIN;
    return fail_errno(error, "make a draft in %s", folder);
}

void draft_close(struct draft *draft)
{
    fd_close(&draft->overlay);
    fd_close(&draft->lock);
    fd_close(&draft->dir);
    fd_close(&draft->holder); /* last, so that the sandbox finds the locks free */
    draft->is_mounted = false;
}

bool draft_names(const struct plan *plan, const char *folder, struct arena *arena,
                 string_list *names, struct error *error)
{
    folder = store_path(plan, arena, folder);
    string_list all = {0};
    if (!list_directory(arena, AT_FDCWD, folder, &all) && errno != ENOENT)
        return fail_errno(error, "list %s", folder);
    each (name, &all)
        if (is_name(*name) && access(arena_printf(arena, "%s/%s/format", folder, *name), F_OK) == 0)
            *list_push(arena, names) = *name;
    sort_names(names);
    return true;
}

static bool make_folder(const struct draft *draft, const struct plan *plan, const char *name,
                        mode_t mode)
{
    return mkdirat(draft->dir, name, mode) == 0 &&
           (mode == 0700 || fchmodat(draft->dir, name, mode, 0) == 0) &&
           store_hand_over(plan, draft->dir, name);
}

bool draft_make_folders(struct draft *draft, const struct plan *plan, struct error *error)
{
    struct stat top;
    if (!clear_leftovers(draft) || stat(draft->workspace, &top) < 0)
        return fail_errno(error, "make a draft in %s", draft->path);
    /* The top of `files` is what the command sees as the top of the workspace. */
    draft->top_mode = (top.st_mode & ACCESSPERMS) | S_IRWXU;
    if (!make_folder(draft, plan, "files", draft->top_mode) ||
        !make_folder(draft, plan, "work", 0700))
        return fail_errno(error, "make a draft in %s", draft->path);
    return draft_set_since(draft, 0, error);
}

bool draft_set_method(struct draft *draft, enum draft_method method, struct error *error)
{
    draft->method = method;
    if (!draft->name)
        return true;
    if (!draft->created)
        draft->created = time(NULL);

    scoped_fd fd = openat(draft->dir, "next", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 ||
        dprintf(fd, "format %d\nmethod %s\ncreated %lld\nmode %u\nkept %" PRIu64 "\n", DRAFT_FORMAT,
                method_name(method), (long long)draft->created, draft->top_mode,
                draft->kept_size) < 0 ||
        renameat(draft->dir, "next", draft->dir, "format") < 0)
        return fail_errno(error, "write %s/format", draft->path);
    return true;
}

int64_t draft_clock(const struct draft *draft)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);

    /*
     * Files get their times from a clock that lags by up to a tick. Since Linux 6.13 a file that is
     * changed, looked at and changed again within one tick gets the exact time, and no file gets an
     * earlier one after that.
     */
    struct stat status;
    for (int round = 0; round < 3 && draft->name; round++)
        if (futimens(draft->lock, NULL) < 0 || fstat(draft->lock, &status) < 0 ||
            status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec >=
                now.tv_sec * SECOND + now.tv_nsec)
            break;
    return now.tv_sec * SECOND + now.tv_nsec;
}

bool draft_set_since(struct draft *draft, int64_t since, struct error *error)
{
    char text[64];
    draft->top_inode = since && draft->name ? stamp_at(AT_FDCWD, draft->workspace).inode : 0;
    int size =
        snprintf(text, sizeof text, "%019" PRId64 " %020" PRIu64 "\n", since, draft->top_inode);
    if (draft->name && pwrite(draft->lock, text, (size_t)size, 0) != size)
        return fail_errno(error, "write %s/lock", draft->path);
    draft->since = since;
    return true;
}

bool draft_exclude_readers(const struct draft *draft, bool exclude, struct error *error)
{
    return !draft->name ||
           lock_byte(draft, F_OFD_SETLKW, exclude ? F_WRLCK : F_UNLCK, LOCK_SHAPE) ||
           fail_errno(error, "lock %s", draft->path);
}

bool draft_lock_bases(const struct draft *draft, bool lock, struct error *error)
{
    return lock_byte(draft, F_OFD_SETLKW, lock ? F_WRLCK : F_UNLCK, LOCK_BASES) ||
           fail_errno(error, "lock %s", draft->path);
}

int draft_take_turn(const struct plan *plan, struct error *error)
{
    scoped_arena arena = {0};
    const char *path = path_join(&arena, plan->caller.state_dir, "apply.lock");
    scoped_fd lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock >= 0 && TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) == 0)
        return fd_take(&lock);
    fail_errno(error, "lock %s", path);
    return -1;
}

bool draft_is_in_use(const struct draft *draft)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = LOCK_USE, .l_len = 1};
    return fcntl(draft->lock, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool draft_replace(struct draft *draft, const char *folder, struct error *error)
{
    scoped_arena arena = {0};
    string_list names = {0};
    bool done = list_directory(&arena, draft->dir, folder, &names) &&
                remove_all(draft->dir, "format") && clear(draft, folder);
    each (name, &names)
        done = done && !renameat(draft->dir, path_join(&arena, folder, *name), draft->dir, *name);
    return done ? draft_set_since(draft, 0, error) : fail_errno(error, "replace %s", draft->path);
}

bool draft_drop(struct draft *draft, struct error *error)
{
    /* The format goes first: half a draft would pass for one with other changes. */
    if (!remove_all(draft->dir, "format") || !clear(draft, "") || !remove_all(draft->dir, "lock"))
        return fail_errno(error, "remove %s", draft->path);
    /* This fails if a new run has moved in already. */
    rmdir(draft->path);
    return true;
}
