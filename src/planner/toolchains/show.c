/* Turns the toolchains that were found into mounts and variables, less their credentials. */
#include <fcntl.h>
#include <fnmatch.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/credentials.h"
#include "planner/toolchains/toolchains.h"

bool is_ruled(const struct planner *planner, const char *path)
{
    if (path_within(path, planner->plan->workspace_dest) ||
        marked_above(&planner->index, path, MARK_RULED))
        return true;
    each (rule, &planner->spec->paths)
        if (rule->access == ACCESS_HIDE && rule->path[0] == '/' &&
            fnmatch(rule->path, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

/* Whether `path` inside lies in something that comes from the host, such as /usr. */
static bool is_mounted(const struct planner *planner, const char *path)
{
    unsigned filled = MARK_ANY_MOUNT & ~(MARK_OF(MOUNT_TMPFS) | MARK_OF(MOUNT_DIRECTORY));
    const char *dest = marked_above(&planner->index, path, filled);
    return dest && !(planner->spec->home == HOME_KEEP && same(dest, planner->plan->home));
}

bool is_settled(const struct planner *planner, const char *path)
{
    return marked_above(&planner->index, path, MARK_SELECTED) || is_mounted(planner, path) ||
           is_ruled(planner, path);
}

/* A toolchain must not take the place of /tmp, the home or the folders around the workspace. */
static bool would_cover(const struct planner *planner, const char *path)
{
    const struct plan *plan = planner->plan;
    return marked_at(&planner->index, path, MARK_OF(MOUNT_TMPFS)) ||
           marked_below(&planner->index, path, MARK_OF(MOUNT_TMPFS)) ||
           path_within(plan->home, path) || (plan->workspace && path_within(plan->workspace, path));
}

bool may_show(const struct planner *planner, const char *path)
{
    const struct caller *caller = &planner->plan->caller;
    return !would_cover(planner, path) && !is_tainted(planner, path) &&
           !path_within(path, "/proc") && !path_within(path, "/sys") &&
           !path_within(path, "/dev") && !path_within(path, caller->state_dir) &&
           !path_within(caller->state_dir, path) &&
           !exposes_credential(planner->arena, caller, path);
}

const char *find_real(struct search *search, const char *path, bool *is_folder)
{
    *is_folder = true;
    each (folder, &search->real_folders)
        if (path_within(*folder, path))
            return path;
    struct stat status;
    const char *real = resolve(search->planner, path, &status);
    *is_folder = real && S_ISDIR(status.st_mode);
    if (*is_folder)
        *list_push(search->arena, &search->real_folders) = real;
    return *is_folder || (real && S_ISREG(status.st_mode)) ? real : NULL;
}

static void add_shown(struct search *search, const char *source, const char *dest,
                      struct origin origin)
{
    struct planner *planner = search->planner;
    dest = in_real_home(planner, dest);
    if (is_settled(planner, dest) || would_cover(planner, dest))
        return;
    *list_push(planner->arena, &search->shown) = (struct shown){source, dest, origin};
    index_mark(planner->arena, &planner->index, dest, MARK_SELECTED);
}

void select_path(struct search *search, const char *path, const char *fence, struct origin origin)
{
    struct planner *planner = search->planner;
    bool is_folder;
    const char *real = find_real(search, path, &is_folder);
    if (!real || (fence && !path_within(real, fence)) || !may_show(planner, real))
        return;
    add_shown(search, real, real, origin);
    if (!same(real, path))
        add_shown(search, real, path, origin);
}

static void show_excerpt(struct search *search, const struct choice *choice, const char *path)
{
    string_list words = words_of(search, choice->toolchain, "excerpt");
    const char *excerpt =
        read_excerpt(search->planner, path, &(string_list){words.items + 1, words.count - 1});
    /* Scripts append to npm's and Yarn's files, so those are plain files and not mounts. */
    if (*excerpt && ends_with(path, ".toml"))
        add_data(search->planner, path, excerpt, choice->origin);
    else if (*excerpt)
        add_file(search->planner, path, excerpt, choice->origin);
}

/* A folder above the workspace may once have been a workspace itself, so no link is followed. */
static void select_above(struct search *search, const struct choice *choice)
{
    const struct plan *plan = search->plan;
    struct arena *arena = search->arena;
    string_list names = words_of(search, choice->toolchain, "above");
    for (const char *folder = plan->workspace; names.count && folder && !same(folder, "/");) {
        folder = path_parent(arena, folder);
        each (name, &names) {
            const char *path = path_join(arena, folder, *name);
            struct stat status;
            scoped_fd file = open_direct(AT_FDCWD, path, O_PATH, 0);
            if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode))
                continue;
            if (ends_with(path, ".toml") && word_of(search, choice->toolchain, "excerpt"))
                show_excerpt(search, choice, path);
            else
                add_shown(search, path, path, choice->origin);
        }
        if (same(folder, plan->caller.home))
            break;
    }
}

void select_toolchain(struct search *search, const struct toolchain *toolchain, const char *root,
                      bool guessed)
{
    struct planner *planner = search->planner;
    each (choice, &search->choices)
        if (choice->toolchain == toolchain && same(choice->root, root))
            return;
    bool is_folder;
    const char *real = find_real(search, root, &is_folder);
    struct choice *choice = list_push(planner->arena, &search->choices);
    *choice = (struct choice){
        .toolchain = toolchain,
        .root = root,
        .origin = {ORIGIN_TOOLCHAIN, arena_printf(planner->arena, "--toolchains auto (%s)",
                                                  word_of(search, toolchain, "toolchain"))},
        .exists = real,
    };
    if (!real)
        return;

    const char *fence = guessed ? real : NULL;
    string_list names = words_of(search, toolchain, "show");
    each (name, &names)
        select_path(search, place_of(search, root, *name), fence, choice->origin);
}

/* Covers a host path wherever it can be seen: with `text`, or else with nothing. */
static void cover(struct planner *planner, const char *path, const char *text, struct origin origin)
{
    struct stat status;
    const char *real = resolve(planner, path, &status);
    if (!real)
        return;
    bool is_replaced = text && S_ISREG(status.st_mode);
    view_list views = views_of(planner, real);
    each (view, &views) {
        /* The user's mounts come later. They can go on a plain mount, where a guard would win. */
        bool is_named = marked_at(&planner->index, view->dest, MARK_RULED) ||
                        marked_below(&planner->index, view->dest, MARK_RULED);
        if (is_named && S_ISDIR(status.st_mode))
            add_mount(planner, MOUNT_TMPFS, view->dest, origin);
        else if (is_named)
            add_bind(planner, "/dev/null", view->dest, 0, origin);
        else if (is_replaced && !is_ruled(planner, view->dest))
            add_data(planner, view->dest, text, origin);
    }
    if (!is_replaced)
        guard_hide(planner, real, NULL, origin);
}

/* A listing costs as much as a dozen lookups, and several patterns go through the same folder. */
static string_list names_in(struct search *search, const char *folder)
{
    string_list *names = table_get(&search->listings, folder);
    if (!names) {
        names = arena_alloc(search->arena, sizeof *names);
        list_directory(search->arena, AT_FDCWD, folder, names);
        table_put(search->arena, &search->listings, folder, names);
    }
    return *names;
}

/* Covers each path below `folder` that fits the pattern. */
static void cover_matches(struct search *search, const char *folder, const char *pattern,
                          const char *text, struct origin origin)
{
    char *rest = strdupa(pattern);
    while (rest && strcspn(rest, "*") >= strcspn(rest, "/"))
        folder = path_join(search->arena, folder, strsep(&rest, "/"));
    const char *glob = strsep(&rest, "/");
    if (!glob) {
        cover(search->planner, folder, text, origin);
        return;
    }
    string_list names = names_in(search, folder);
    each (name, &names)
        if (fnmatch(glob, *name, FNM_EXTMATCH) == 0)
            cover_matches(search, path_join(search->arena, folder, *name), rest ?: "", text,
                          origin);
}

void hide_credentials(struct search *search, const struct choice *choice)
{
    string_list patterns = words_of(search, choice->toolchain, "hide");
    each (pattern, &patterns)
        cover_matches(search, choice->root, *pattern, NULL, choice->origin);
    string_list words = words_of(search, choice->toolchain, "replace");
    for (size_t i = 0; i + 1 < words.count; i += 2)
        cover_matches(search, choice->root, words.items[i], words.items[i + 1], choice->origin);
}

static void pass_variables(struct search *search, const struct choice *choice)
{
    const char *label = choice->origin.label;
    const char *exported = word_of(search, choice->toolchain, "export");
    if (exported && !same(usual_root(search, choice->toolchain), choice->root))
        plan_setenv(search->plan, search->arena, exported, choice->root, label);

    string_list names = words_of(search, choice->toolchain, "env");
    each (name, &names) {
        const char *value = env_get(search->plan->caller.env, *name);
        if (value)
            plan_setenv(search->plan, search->arena, *name, value, label);
    }

    string_list words =
        choice->exists ? words_of(search, choice->toolchain, "set") : (string_list){0};
    if (words.count)
        plan_setenv(search->plan, search->arena, words.items[0],
                    text_join(search->arena, &(string_list){words.items + 1, words.count - 1}, " "),
                    label);
}

void show_selection(struct search *search)
{
    each (choice, &search->choices)
        if (choice->exists)
            select_above(search, choice);

    /* What lies within something else that is shown comes with it, and may be a link in there. */
    struct planner *planner = search->planner;
    each (shown, &search->shown)
        if (!marked_above(&planner->index, path_parent(search->arena, shown->dest), MARK_SELECTED))
            add_bind(planner, shown->source, shown->dest, 0, shown->origin);
    each (choice, &search->choices) {
        const char *settings =
            choice->exists ? word_of(search, choice->toolchain, "excerpt") : NULL;
        if (settings)
            show_excerpt(search, choice, place_of(search, choice->root, settings));
        pass_variables(search, choice);
    }
}
