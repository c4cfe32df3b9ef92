#include "bwrap/messages.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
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
    if (starts_with(cause->text, "cannot mount proc"))
        return fail(error, "Can't mount proc on /newroot%s: %s", dest, why);
    if (starts_with(cause->text, "cannot open"))
        return fail(error, "Can't find source path %s: %s", mount->source, why);
    if (mount->kind == MOUNT_SYMLINK)
        return fail(error, "Can't make symlink at %s: %s", dest, why);
    if (mount->kind == MOUNT_SEAL)
        return fail(error, "Can't remount readonly on %s: %s", dest,
                    code == EINVAL ? "it is not a mount point" : why);
    if (mount->kind == MOUNT_CHMOD)
        return fail(error, "Can't chmod %#o %s: %s", mount->mode & ALLPERMS, dest, why);
    if (code == ELOOP)
        return fail(error, "Can't mount on symlink destination %s", dest);
    if (code == ENOTDIR || code == EISDIR)
        return fail(error, "Destination is not a %s %s", code == EISDIR ? "file" : "directory",
                    dest);
    if (code == EROFS || code == EACCES || code == ENOENT)
        return fail(error, "Can't create file %s: %s", dest, why);
    return fail(error, "Can't apply %s to %s: %s", mount->origin.label, dest, cause->text);
}

/* What a host that restricts sandboxes refuses: the engine's words, and bubblewrap's. */
static const struct {
    const char *start, *words;
    int code; /* or 0 for any */
} host_failures[] = {
    {"cannot create the namespaces", "No permissions to create a new namespace", EPERM},
    {"cannot create the ", "Creating new namespace failed"},
    {"cannot write setgroups", "setting up uid map"},
    {"cannot write uid_map", "setting up uid map"},
    {"cannot write gid_map", "setting up gid map"},
    {"cannot raise loopback", "loopback: Failed RTM_NEWADDR"},
    {"cannot make the mounts private", "Failed to make / slave"},
};

bool message_reword(const struct line *line, const struct report *report, struct error *error)
{
    const struct plan *plan = &line->plan;
    const struct error *cause = &report->error;
    const char *why = strerror(cause->code);
    if (report->kind == REPORT_NOT_STARTED)
        return fail(error, "execvp %s: %s", plan->program ? plan->program : plan->argv.items[0],
                    why);
    if (report->value > 0 && (size_t)report->value <= plan->mounts.count)
        return reword_mount(&plan->mounts.items[report->value - 1], cause, error);
    if (starts_with(cause->text, "cannot start in"))
        return fail(error, "Can't chdir to %s: %s", plan->cwd, why);
    if (starts_with(cause->text, "cannot set the host name"))
        return fail(error, "Can't set hostname to %s: %s", plan->hostname, why);
    if (starts_with(cause->text, "cannot load the seccomp filter"))
        return fail(error, "Unable to set up system call filtering as requested: %s", why);

    *error = *cause;
    for (size_t i = 0; i < COUNT(host_failures); i++) {
        if (starts_with(cause->text, host_failures[i].start) &&
            (!host_failures[i].code || host_failures[i].code == cause->code)) {
            fail(error, "%s: %s", host_failures[i].words, why);
            error->code = cause->code;
            diagnose(error);
            break;
        }
    }
    return false;
}
