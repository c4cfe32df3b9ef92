/*
 * pnpm wants its store on the project's own mount, so inside it would start another one. It then
 * refuses to change node_modules, or deletes it, and does the same when it next runs outside. So it
 * is told to use the path that it has outside.
 */
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/toolchains/toolchains.h"

/* The file is YAML or JSON, and can be large. The store is among its last keys. */
static const char *recorded_store(struct arena *arena, const char *project)
{
    char tail[16 << 10];
    const char *path = path_join(arena, project, "node_modules/.modules.yaml");
    scoped_fd fd = open_direct(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (fd < 0)
        return NULL;
    lseek(fd, 1 - (off_t)sizeof tail, SEEK_END);
    ssize_t size = read(fd, tail, sizeof tail - 1);
    tail[size > 0 ? size : 0] = '\0';

    char *store = strstr(tail, "\nstoreDir:") ?: strstr(tail, "\n  \"storeDir\":");
    if (!store)
        return NULL;
    store = strchr(store, ':');
    store += strspn(store, ": \"'");
    store[strcspn(store, "\"'\n")] = '\0';
    if (*store != '/' || strlen(store) > NAME_MAX)
        return NULL;
    /* pnpm adds the last name itself: it is the version of the store's format. */
    return path_parent(arena, path_clean(arena, store));
}

static void add_setting(struct search *search, const struct choice *pnpm, const char *file,
                        const char *text)
{
    const char *path = place_of(search, "/", file);
    if (!is_settled(search->planner, path) && search->planner->spec->home == HOME_KEEP)
        add_data(search->planner, path, text, pnpm->origin);
    else if (!is_settled(search->planner, path))
        add_file(search->planner, path, text, pnpm->origin);
}

void pin_pnpm_store(struct search *search, const struct choice *pnpm)
{
    struct planner *planner = search->planner;
    struct arena *arena = search->arena;
    string_list projects = project_folders(search->plan, arena);
    const char *store = NULL;
    each (project, &projects)
        store = store ?: recorded_store(arena, *project);
    store = store ?: path_join(arena, pnpm->root, "store");

    /* The workspace may have chosen this path, so nothing of the host's is shown there. */
    if (strstr(store, "pnpm") && !is_settled(planner, store) && may_show(planner, store) &&
        !marked_below(&planner->index, store, MARK_ANY_MOUNT | MARK_RULED) &&
        !mount_cache(planner, store) && !backing_of(planner, store))
        add_scratch(planner, store, pnpm->origin);

    /* Unlike a variable, these yield to the project's own settings. The second is for pnpm 10. */
    add_setting(search, pnpm, "~/.config/pnpm/config.yaml",
                arena_printf(arena, "storeDir: '%s'\n", store));
    string_list keys = words_of(search, pnpm->toolchain, "layout");
    const char *rc = place_of(search, "/", "~/.config/pnpm/rc");
    const char *layout =
        planner->spec->toolchains == TOOLCHAINS_AUTO ? read_excerpt(planner, rc, &keys) : "";
    add_setting(search, pnpm, rc, arena_printf(arena, "%sstore-dir='%s'\n", layout, store));
}
