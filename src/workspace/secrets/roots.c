/* Which folders are searched for secrets, and how far down. */
#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "plan/credentials.h"
#include "workspace/secrets/search.h"

bool search_workspace(struct search *search)
{
    const struct secret_names *names = search->names;
    const char *workspace = search->plan->workspace, *cwd = search->plan->caller.cwd;
    const char *way = path_below(cwd, workspace);
    if (!search_tree(search, workspace, ANY_DEPTH))
        return false;
    if (!way || !*way)
        return true;

    bool is_short = search->found->too_large.count, is_passed_over = is_short;
    string_list steps = text_split(search->arena, way, "/");
    each (step, &steps)
        is_passed_over |= name_set_has(&names->skip, *step) || name_set_has(&names->shallow, *step);
    /* Programs look for their settings in the folders above the current one too. */
    for (const char *dir = cwd; is_passed_over && !same(dir, workspace);
         dir = path_parent(search->arena, dir))
        if (!search_tree(search, dir, is_short && dir == cwd ? ANY_DEPTH : 0))
            return false;
    search->found->too_large.count = is_short;
    return true;
}

/* What the system's packages have put there is public, and the workspace has its own search. */
static bool search_folder(struct search *search, const char *root, uint8_t depth)
{
    const char *workspace = search->plan->workspace;
    return path_matches(root, "/usr/ /etc/ /nix/ /gnu/ /proc/ /sys/ /dev/") ||
           (workspace && path_within(root, workspace)) || search_tree(search, root, depth);
}

static bool search_path_entry(struct search *search, const struct planner *planner,
                              const char *entry)
{
    const struct mount *mount = backing_of(planner, entry);
    if (!mount || mount->kind != MOUNT_BIND || mount->origin.kind != ORIGIN_TOOLCHAIN)
        return true;
    const char *below = path_below(entry, mount->dest);
    const char *dir = path_join(search->arena, mount->source, below);
    /* One call shows that there is no link on the way, where realpath takes one for each name. */
    scoped_fd direct = *below ? open_direct(AT_FDCWD, dir, O_PATH, 0) : -1;
    if (*below && direct < 0 && !(dir = real_path(search->arena, dir)))
        return true;
    /* The folder above a `bin` is the top of an environment, as in conda's envs/NAME. */
    return search_folder(search, dir, SHALLOW) &&
           (!*below || search_folder(search, path_parent(search->arena, dir), 0));
}

/*
 * Whoever names a place such as ~/.aws means the command to have what is in it. A folder without
 * the dot, such as `containers`, may as well be a project.
 */
static bool search_rule(struct search *search, const char *path)
{
    const struct caller *caller = &search->plan->caller;
    const char *name = path_name(path);
    return is_credential(search->arena, caller, path) ||
           (name[0] == '.' && name_set_has(&search->names->folders, name)) ||
           search_folder(search, same(path, "/") ? caller->home : path, SHALLOW);
}

bool search_shown_folders(struct search *search, const struct planner *planner)
{
    string_list entries = text_split(search->arena, plan_getenv(search->plan, "PATH") ?: "", ":");
    each (entry, &entries)
        if (**entry == '/' &&
            !search_path_entry(search, planner, path_clean(search->arena, *entry)))
            return false;
    each (rule, &planner->rules)
        if (rule->path && !search_rule(search, rule->path))
            return false;
    each (mount, &search->plan->mounts)
        if (mount->kind == MOUNT_BIND && mount->origin.kind == ORIGIN_TOOLCHAIN &&
            !search_folder(search, mount->source, 0))
            return false;
    return true;
}
