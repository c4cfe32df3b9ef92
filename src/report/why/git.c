/* What git's own command line adds to the calls that it makes. */
#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/workspace.h"
#include "report/why/why.h"

/* The words of a process, from what would be git's subcommand on. */
static string_list subcommand_of(struct arena *arena, uint32_t pid)
{
    enum { LONGEST = 1 << 16 };
    size_t size = 0;
    const char *all =
        read_file(arena, AT_FDCWD, arena_printf(arena, "/proc/%u/cmdline", pid), LONGEST, &size);
    string_list words = {0};
    bool is_value = true; /* of an option; or the name of the program */
    for (const char *word = all; word && word < all + size; word += strlen(word) + 1) {
        if (words.count || (!is_value && word[0] != '-'))
            *list_push(arena, &words) = word;
        is_value = !is_value && is_one_of(word, "-C -c --git-dir --work-tree --namespace");
    }
    return words;
}

bool is_optional_lock(struct arena *arena, const struct seccomp_notif *call, const char *path)
{
    string_list words =
        ends_with(path, "/index.lock") ? subcommand_of(arena, call->pid) : (string_list){0};
    return words.count && is_one_of(words.items[0], "status diff describe");
}

/* The branch or tag that the words create, from git's data; or NULL. */
static const char *new_ref(struct arena *arena, const string_list *words)
{
    for (size_t i = 1; i < words->count; i++) {
        const char *command = words->items[0], *word = words->items[i];
        if (is_one_of(command, "branch tag")
                ? word[0] != '-'
                : is_one_of(command, "switch checkout") &&
                      is_one_of(words->items[i - 1], "-b -B -c -C --create"))
            return arena_printf(arena, "refs/%s/%s", same(command, "tag") ? "tags" : "heads", word);
    }
    return NULL;
}

/* These write an object or FETCH_HEAD before they take any lock. */
static bool writes_before_locking(const string_list *words)
{
    static const struct {
        const char *command, *words;
    } writers[] = {
        {"tag", "-a* -s -sm -m* -F* --annotate --sign --message* --file*"},
        {"notes", "add append copy edit remove"},
        {"hash-object", "-w"},
    };
    each (word, words)
        for (size_t i = 0; i < COUNT(writers); i++)
            if (same(words->items[0], writers[i].command) && is_one_of(*word, writers[i].words))
                return true;
    return words->count && is_one_of(words->items[0], "fetch repack commit-tree");
}

static bool is_git(struct arena *arena, uint32_t pid)
{
    const char *program = read_link(arena, AT_FDCWD, arena_printf(arena, "/proc/%u/exe", pid));
    return program && same(path_name(program), "git");
}

void why_observe_fatal_exit(struct why *why, const struct seccomp_notif *call)
{
    const struct plan *plan = why->plan;
    scoped_arena arena = {0};
    string_list words = subcommand_of(&arena, call->pid);
    const char *ref = new_ref(&arena, &words);
    if ((!ref && !writes_before_locking(&words)) || !is_git(&arena, call->pid))
        return;
    /* By now git has moved to the top of the work tree. */
    const char *cwd = read_link(&arena, AT_FDCWD, arena_printf(&arena, "/proc/%u/cwd", call->pid));
    const char *top = cwd && plan->workspace ? path_below(cwd, plan->workspace_dest) : NULL;
    if (!top || why->refusals.count >= MAX_REFUSALS)
        return;
    each (repository, &plan->git->repositories) {
        const char *common = (*repository)->common;
        const struct mount *mount = plan_mount_at(plan, common);
        if (mount && mount->kind == MOUNT_BIND && mount->flags & MOUNT_WRITABLE)
            continue;
        bool lacks_folder = ref && !may_exist(path_parent(&arena, path_join(&arena, common, ref)));
        if (!same((*repository)->top, path_join(&arena, plan->workspace, top)) ||
            !(lacks_folder || writes_before_locking(&words)))
            continue;
        const char *path = path_join(why->arena, common, lacks_folder ? "refs" : "objects");
        *list_push(why->arena, &why->refusals) = (struct refusal){path,
                                                                  path,
                                                                  .write = true,
                                                                  .read_only = true,
                                                                  .folder = true,
                                                                  .remedy = "--git rw",
                                                                  .example = path,
                                                                  .count = 1};
    }
}
