#include "base/companion.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"

string_list companion_folders(struct arena *arena, const char *program)
{
    string_list folders = {0};
    const char *beside = path_parent(arena, program);
    *list_push(arena, &folders) = beside;
    *list_push(arena, &folders) = path_join(arena, path_parent(arena, beside), "libexec/hutch");
    return folders;
}

const char *companion_find(struct arena *arena, const char *name, const char *package,
                           struct error *error)
{
    const char *program = read_link(arena, AT_FDCWD, "/proc/self/exe");
    if (!program) {
        fail_errno(error, "find hutch's own program");
        return NULL;
    }
    string_list folders = companion_folders(arena, program);
    each (folder, &folders) {
        const char *path = arena_printf(arena, "%s/hutch-%s", *folder, name);
        if (access(path, X_OK) == 0)
            return path;
    }
    fail(error, "hutch-%s is in neither %s nor %s; install %s, then build and install hutch again",
         name, folders.items[0], folders.items[1], package);
    return NULL;
}
