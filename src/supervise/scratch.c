#include "supervise/scratch.h"

#include <errno.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/files.h"
#include "base/folder.h"
#include "base/minmax.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/builder.h"
#include "report/hints/hints.h"
#include "spec/units.h"
#include "supervise/rescue.h"

enum { MAX_STRAYS = 10000 }; /* in one folder */

/* Both in the home. */
static const char program_folders[] = "bin .local/bin .cargo/bin go/bin";
static const char tools_folders[] = "tmp nltk_data scikit_learn_data tensorflow_datasets";

/* Fills in the mount of each of the sandbox's scratch descriptors, and gives their number. */
static size_t list_mounts(const struct plan *plan, const struct sandbox *sandbox,
                          const struct mount *mounts[static MAX_SCRATCH])
{
    const unsigned writable_scratch = MOUNT_SCRATCH | MOUNT_WRITABLE;
    size_t count = 0;
    if (plan->image && (plan->image->flags & writable_scratch) == writable_scratch)
        mounts[count++] = plan->image;
    each (mount, &plan->mounts)
        if ((mount->flags & writable_scratch) == writable_scratch && count < MAX_SCRATCH)
            mounts[count++] = mount;
    return MIN(count, sandbox->scratch_count);
}

/* Whoever asks for a --tmpfs knows what becomes of it. */
static bool is_watched(const struct plan *plan, const struct mount *mount)
{
    each (rule, &plan->spec->paths)
        if (rule->access == ACCESS_TMPFS && rule->origin.label == mount->origin.label)
            return false;
    return mount->kind == MOUNT_TMPFS && !mount->is_covered;
}

static uint64_t own_blocks(const struct plan *plan, const struct mount *scratch, uint64_t size)
{
    uint64_t blocks = 0;
    each (mount, &plan->mounts)
        if (mount->kind == MOUNT_FILE && mount->below == scratch &&
            !(mount->flags & MOUNT_OPTIONAL))
            blocks += (mount->data_size + size - 1) / size;
    return blocks;
}

void scratch_measure(struct scratch *scratch, const struct plan *plan,
                     const struct sandbox *sandbox, struct result *result)
{
    struct arena *arena = result->arena;
    const struct mount *mounts[MAX_SCRATCH];
    scratch->used = 0;
    for (size_t i = 0, count = list_mounts(plan, sandbox, mounts); i < count; i++) {
        struct statfs use;
        if (fstatfs(sandbox->scratch[i], &use) < 0)
            continue;
        if (use.f_blocks - use.f_bfree != own_blocks(plan, mounts[i], (uint64_t)use.f_bsize) &&
            is_watched(plan, mounts[i]))
            scratch->used |= UINT64_C(1) << i;
        if (use.f_bavail && use.f_ffree)
            continue;
        uint64_t size = use.f_blocks * (uint64_t)use.f_bsize;
        result_block(
            result, WALL_DISK,
            arena_printf(arena, "%s is full, at %s", mounts[i]->dest, format_size(arena, size)),
            arena_printf(arena, "--tmp-size %s", format_size(arena, 2 * size)));
    }
}

static bool holds_programs(const struct plan *plan, const char *folder)
{
    return is_one_of(path_below(folder, plan->home) ?: "", program_folders);
}

static bool is_deliberate(const struct plan *plan, const char *folder, const char *name)
{
    if (*name == '.' || path_matches(folder, "/tmp /var/tmp /dev/shm"))
        return false;
    if (same(folder, plan->home))
        return !is_one_of(name, tools_folders);
    return holds_programs(plan, folder) ||
           (path_below(plan->workspace_dest, folder) ?: "")[0] != '\0';
}

/* The mount's top, the ways from there to what hutch has put on it, and the folders of programs. */
static string_list known_folders(struct arena *arena, const struct plan *plan,
                                 const struct mount *scratch, struct table *known)
{
    string_list folders = {0}, ends = text_split(arena, program_folders, " ");
    each (end, &ends)
        *end = path_join(arena, plan->home, *end);
    *list_push(arena, &ends) = scratch->dest;
    each (mount, &plan->mounts) {
        if (mount->below != scratch)
            continue;
        if (mount->kind != MOUNT_DIRECTORY)
            table_add(arena, known, mount->dest);
        *list_push(arena, &ends) =
            mount->kind == MOUNT_DIRECTORY ? mount->dest : path_parent(arena, mount->dest);
    }
    each (end, &ends)
        for (const char *folder = *end;
             plan_mount_at(plan, folder) == scratch && table_add(arena, known, folder);
             folder = path_parent(arena, folder))
            *list_push(arena, &folders) = folder;
    return folders;
}

/* Those of one folder come one after another. */
static stray_list find_strays(struct arena *arena, const struct scratch *scratch,
                              const struct plan *plan, const struct sandbox *sandbox)
{
    stray_list strays = {0};
    const struct mount *mounts[MAX_SCRATCH];
    for (size_t i = 0, count = list_mounts(plan, sandbox, mounts); i < count; i++) {
        if (!(scratch->used >> i & 1))
            continue;
        struct table known = {0};
        string_list folders = known_folders(arena, plan, mounts[i], &known);
        each (path, &folders) {
            scoped_folder folder;
            folder_open(&folder, sandbox->scratch[i], path_below(*path, mounts[i]->dest));
            const struct dirent64 *entry;
            for (size_t seen = 0; seen < MAX_STRAYS && (entry = folder_next(&folder)); seen++) {
                struct stray stray = {mounts[i], sandbox->scratch[i],
                                      path_join(arena, *path, entry->d_name),
                                      is_deliberate(plan, *path, entry->d_name)};
                /* A known name that is no folder is a stray, unless hutch has put it there. */
                bool is_known = table_get(&known, stray.path) &&
                                (entry->d_type == DT_DIR || !list_has(&folders, stray.path));
                if (!is_known)
                    *list_push(arena, &strays) = stray;
            }
            if (strays.count && folder_next(&folder))
                strays.items[strays.count - 1].is_in_doubt = true;
        }
    }
    return strays;
}

/* Takes the strays at the front that share a folder. */
static stray_list take_neighbours(struct arena *arena, stray_list *rest)
{
    stray_list group = {rest->items};
    const char *folder = path_parent(arena, rest->items->path);
    for (; rest->count && same(path_parent(arena, rest->items->path), folder); rest->count--) {
        rest->items++;
        group.count++;
    }
    return group;
}

static const char *name_all(struct arena *arena, const string_list *paths)
{
    const char *first = text_quote(arena, paths->items[0]);
    return paths->count == 1
               ? first
               : arena_printf(arena, "%s, with %zu more in its folder,", first, paths->count - 1);
}

/* A folder that holds the home or the temporary files is too much to show. */
static const char *how_to_keep(struct arena *arena, const struct plan *plan, const char *folder)
{
    bool is_narrow = !path_within(plan->home, folder) && plan->workspace &&
                     same(plan->workspace, plan->workspace_dest) && access(folder, W_OK) == 0 &&
                     path_within(plan->workspace, folder) && !plan->spec->draft &&
                     !plan->spec->discard && same(real_path(arena, folder) ?: "", folder);
    if (is_narrow)
        return arena_printf(arena, "add --rw %s", text_quote(arena, folder));
    return arena_printf(arena, "write it in the workspace or in a folder that --rw shows%s",
                        plan->workspace && path_within(folder, plan->home)
                            ? "; --home keep keeps it for later sandboxes"
                            : "");
}

static void tell(struct scratch *scratch, const struct plan *plan, stray_list strays,
                 const char *fate, struct arena *arena, struct result *result)
{
    scoped_arena local = {0};
    while (strays.count) {
        stray_list group = take_neighbours(&local, &strays);
        string_list paths = {0};
        each (stray, &group)
            if (stray->is_deliberate && !table_get(&scratch->told, stray->path) &&
                scratch->told.count < 10 * MAX_STRAYS) {
                *list_push(&local, &paths) = stray->path;
                table_add(arena, &scratch->told, arena_strdup(arena, stray->path));
            }
        if (paths.count)
            result_note(result, "%s was written to the sandbox's own %s, and %s. To keep it, %s.",
                        name_all(&local, &paths), group.items->scratch->dest, fate,
                        how_to_keep(&local, plan, path_parent(&local, paths.items[0])));
    }
}

void scratch_warn(struct scratch *scratch, const struct plan *plan, const struct sandbox *sandbox,
                  struct arena *arena, struct result *result)
{
    scoped_arena local = {0};
    tell(scratch, plan, find_strays(&local, scratch, plan, sandbox), "will be gone when that ends",
         arena, result);
}

static void rescue(struct scratch *scratch, const struct plan *plan, stray_list group,
                   uint64_t *taken, struct arena *arena, struct result *result)
{
    string_list paths = {0};
    const char *folder = NULL, *fault = plan->workspace ? NULL : "there is no workspace";
    each (stray, &group) {
        if (!stray->is_moved)
            continue;
        table_add(arena, &scratch->told, *list_push(arena, &paths) = stray->path);
        if (!folder && !fault && !(folder = rescue_folder(plan, arena)))
            fault = strerror(errno);
        if (folder)
            fault = rescue_copy(plan, stray, folder, taken) ?: fault;
    }
    if (!paths.count)
        return;
    if (folder && fault && rmdir(folder) == 0)
        folder = NULL;
    const char *outcome =
        !folder ? arena_printf(arena, "It is gone, and could not be saved: %s", fault)
        : fault ? arena_printf(arena, "Not all of it could be saved in %s: %s",
                               text_quote(arena, folder), fault)
                : arena_printf(arena, "It is saved in %s", text_quote(arena, folder));
    result_note(result,
                "%s seems to have been moved to the sandbox's own %s, which does not last. %s.",
                name_all(arena, &paths), group.items->scratch->dest, outcome);
}

void scratch_settle(struct scratch *scratch, const struct plan *plan, const struct sandbox *sandbox,
                    struct arena *arena, struct result *result)
{
    stray_list strays = find_strays(arena, scratch, plan, sandbox);
    rescue_find(plan, &strays);
    uint64_t taken = 0;
    for (stray_list rest = strays; rest.count;)
        rescue(scratch, plan, take_neighbours(arena, &rest), &taken, arena, result);
    each (stray, &strays)
        if (stray->is_in_doubt)
            result_note(result,
                        "The sandbox's own %s had too many files to search, or a closed folder. If "
                        "anything was moved there, it may be gone.",
                        stray->scratch->dest);
    tell(scratch, plan, strays, "is gone", arena, result);

    const struct mount *mounts[MAX_SCRATCH];
    for (size_t i = 0, count = list_mounts(plan, sandbox, mounts); i < count; i++)
        if (scratch->used >> i & 1)
            hint_at_dropped_output(plan, mounts[i], sandbox->scratch[i], &scratch->told, result);
}
