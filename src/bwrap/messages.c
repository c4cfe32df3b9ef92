/* Messages in bubblewrap's words. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "bwrap/line.h"
#include "report/diagnosis/diagnose.h"

void message_print(const struct line *line, int level, const char *text)
{
    struct arena *arena = line->arena;
    const char *prefix = line->level_prefix ? arena_printf(arena, "<%d>", level) : "";
    const char *message = arena_printf(arena, "%sbwrap: %s\n", prefix, text_escape(arena, text));
    (void)write_all(STDERR_FILENO, message, strlen(message));
}

static bool reword_mount(const struct mount *mount, const struct error *cause, struct error *error)
{
    const char *dest = mount->dest, *why = strerror(cause->code);
    int code = cause->code;

    /* Up to 0.11 bubblewrap showed its staging folder, and Codex looks for that. */
    if (cause->kind == ERROR_FILE_SYSTEM && mount->kind == MOUNT_PROC)
        return fail(error, "Can't mount proc on /newroot%s: %s", dest, why);
    if (cause->kind == ERROR_MOUNT_SOURCE)
        return fail(error, "Can't find source path %s: %s", mount->source, why);
    if (mount->kind == MOUNT_SYMLINK)
        return fail(error, "Can't make symlink at %s: %s", dest,
                    cause->kind == ERROR_OCCUPIED ? cause->text : why);
    if (cause->kind == ERROR_FILE_SYSTEM && mount->kind == MOUNT_OVERLAY)
        return fail(error, "Can't make overlay mount on %s: %s", dest,
                    code == ELOOP ? "Overlay directories may not overlap" : why);
    if (mount->kind == MOUNT_SEAL)
        return fail(error, "Can't remount readonly on %s: %s", dest,
                    code == EINVAL ? "it is not a mount point" : why);
    if (mount->kind == MOUNT_CHMOD)
        return fail(error, "Can't chmod %#o %s: %s", mount->mode & ALLPERMS, dest, why);
    if (code == ELOOP)
        return fail(error, "Can't mount on symlink destination %s", dest);
    if (code == ENOTDIR)
        return fail(error, "Can't mkdir parents for %s: %s", dest, why);
    if (code == EEXIST || code == EISDIR)
        return fail(error, "Destination is not a %s %s", code == EISDIR ? "file" : "directory",
                    dest);
    if (code == EROFS || code == EACCES || code == ENOENT)
        return fail(error, "Can't create file %s: %s", dest, why);
    return fail(error, "Can't apply %s to %s: %s", mount->origin.label, dest, cause->text);
}

/* Bubblewrap's words for what a host that restricts sandboxes refuses, or NULL. */
static const char *host_failure(const struct error *cause)
{
    static const char *const words[] = {
        [ERROR_FIRST_NAMESPACES] = "Creating new namespace failed",
        [ERROR_LATER_NAMESPACE] = "Creating new namespace failed",
        [ERROR_UID_MAP] = "setting up uid map",
        [ERROR_GID_MAP] = "setting up gid map",
        [ERROR_LOOPBACK] = "loopback: Failed RTM_NEWADDR",
        [ERROR_PROPAGATION] = "Failed to make / slave",
    };
    if (cause->kind == ERROR_FIRST_NAMESPACES && cause->code == EPERM)
        return "No permissions to create a new namespace";
    return cause->kind < COUNT(words) ? words[cause->kind] : NULL;
}

bool message_reword(const struct line *line, const struct error *cause, const struct mount *mount,
                    struct error *error)
{
    const struct plan *plan = &line->plan;
    const char *why = strerror(cause->code);
    if (mount)
        return reword_mount(mount, cause, error);
    if (cause->kind == ERROR_EXEC)
        return fail(error, "execvp %s: %s", plan->program ? plan->program : plan->argv.items[0],
                    why);
    if (cause->kind == ERROR_DIRECTORY)
        return fail(error, "Can't chdir to %s: %s", plan->cwd, why);
    if (cause->kind == ERROR_HOSTNAME)
        return fail(error, "Can't set hostname to %s: %s", plan->hostname, why);
    if (cause->kind == ERROR_USER_NAMESPACES)
        return fail(error, "creation of new user namespaces was not disabled as requested");
    if (cause->kind == ERROR_FILTER)
        return fail(error, "Unable to set up system call filtering as requested: %s", why);

    *error = *cause;
    if (host_failure(cause)) {
        fail(error, "%s: %s", host_failure(cause), why);
        error->kind = cause->kind;
        error->code = cause->code;
        diagnose(error, environ);
    }
    return false;
}
