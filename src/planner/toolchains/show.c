/* Turns the toolchains that were found into mounts and variables, less their credentials. */
#include <fnmatch.h>
#include <glob.h>

#include "base/path.h"
#include "base/text.h"
#include "plan/credentials.h"
#include "planner/network/private_text.h"
#include "planner/toolchains/toolchains.h"

enum { MAX_SETTINGS_SIZE = 1 << 20 };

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

bool is_settled(const struct selection *selection, const char *path)
{
    const struct planner *planner = selection->planner;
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

static void add_shown(struct selection *selection, const char *source, const char *dest,
                      struct origin origin)
{
    struct planner *planner = selection->planner;
    if (is_settled(selection, dest) || would_cover(planner, dest))
        return;
    *list_push(planner->arena, &selection->shown) = (struct shown){source, dest, origin};
    index_mark(planner->arena, &planner->index, dest, MARK_SELECTED);
}

/* With a `fence`, the path must really lie within it. */
static void select_within(struct selection *selection, const char *path, const char *fence,
                          struct origin origin)
{
    struct planner *planner = selection->planner;
    struct stat status;
    const char *real = resolve(planner, path, &status);
    if (!real || !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) ||
        (fence && !path_within(real, fence)) || !may_show(planner, real))
        return;
    add_shown(selection, real, real, origin);
    add_shown(selection, real, path, origin);
}

void select_path(struct selection *selection, const char *path, struct origin origin)
{
    select_within(selection, path, NULL, origin);
}

static const char *path_in(const struct planner *planner, const struct choice *choice,
                           const char *name)
{
    name = toolchain_place(planner, name);
    return path_clean(planner->arena, path_join(planner->arena, choice->root, name));
}

/* Any folder up there may once have been a workspace, so a link is not followed. */
static void select_above(struct selection *selection, const struct choice *choice)
{
    const struct plan *plan = selection->planner->plan;
    struct arena *arena = selection->planner->arena;
    string_list names = toolchain_words(arena, choice->toolchain, "above");
    for (const char *folder = plan->workspace; names.count && folder && !same(folder, "/");) {
        folder = path_parent(arena, folder);
        each (name, &names) {
            const char *path = path_join(arena, folder, *name);
            struct stat status;
            if (lstat(path, &status) == 0 && S_ISREG(status.st_mode))
                add_shown(selection, path, path, choice->origin);
        }
        if (same(folder, plan->caller.home))
            break;
    }
}

void select_toolchain(struct selection *selection, const struct toolchain *toolchain,
                      const char *root, bool guessed)
{
    struct planner *planner = selection->planner;
    each (choice, &selection->choices)
        if (choice->toolchain == toolchain && same(choice->root, root))
            return;
    const char *real = resolve(planner, root, NULL);
    struct choice *choice = list_push(planner->arena, &selection->choices);
    *choice = (struct choice){
        .toolchain = toolchain,
        .root = root,
        .origin = {ORIGIN_TOOLCHAIN,
                   arena_printf(planner->arena, "--toolchains auto (%s)",
                                toolchain_value(planner->arena, toolchain, "toolchain"))},
        .exists = real,
    };
    if (!real)
        return;

    const char *fence = guessed ? real : NULL;
    string_list names = toolchain_words(planner->arena, toolchain, "show");
    each (name, &names)
        select_within(selection, path_in(planner, choice, *name), fence, choice->origin);
    select_above(selection, choice);
}

/* What lies within something else that is shown comes with it, and may be a link in there. */
static void mount_shown(const struct selection *selection)
{
    struct planner *planner = selection->planner;
    each (shown, &selection->shown)
        if (!marked_above(&planner->index, path_parent(planner->arena, shown->dest), MARK_SELECTED))
            add_bind(planner, shown->source, shown->dest, 0, shown->origin);
}

/* Covers a host path wherever it can be seen: with `text`, or else with nothing. */
static void cover(struct planner *planner, const char *path, const char *text, struct origin origin)
{
    struct stat status;
    const char *real = resolve(planner, path, &status);
    if (real && !(text && S_ISREG(status.st_mode))) {
        guard_hide(planner, real, NULL, origin);
        return;
    }
    view_list views = real ? views_of(planner, real) : (view_list){0};
    each (view, &views)
        if (!is_ruled(planner, view->dest))
            add_data(planner, view->dest, text, origin);
}

static void cover_matches(struct planner *planner, const struct choice *choice, const char *pattern,
                          const char *text)
{
    if (!strchr(pattern, '*')) {
        cover(planner, path_in(planner, choice, pattern), text, choice->origin);
        return;
    }
    struct buffer whole = {.arena = planner->arena};
    for (const char *letter = choice->root; *letter; letter++) {
        buffer_add(&whole, "\\", strchr("\\*?[", *letter) != NULL);
        buffer_add(&whole, letter, 1);
    }
    buffer_printf(&whole, "/%s", pattern);

    glob_t found = {0};
    if (glob(whole.bytes, GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            cover(planner, arena_strdup(planner->arena, found.gl_pathv[i]), text, choice->origin);
    globfree(&found);
}

static void hide_credentials(struct planner *planner, const struct choice *choice)
{
    string_list patterns = toolchain_words(planner->arena, choice->toolchain, "hide");
    each (pattern, &patterns)
        cover_matches(planner, choice, *pattern, NULL);
    string_list words = toolchain_words(planner->arena, choice->toolchain, "replace");
    for (size_t i = 0; i + 1 < words.count; i += 2)
        cover_matches(planner, choice, words.items[i], words.items[i + 1]);
}

static void show_excerpt(const struct selection *selection, const struct choice *choice)
{
    struct planner *planner = selection->planner;
    string_list words = toolchain_words(planner->arena, choice->toolchain, "excerpt");
    if (!words.count)
        return;
    const char *path = path_in(planner, choice, words.items[0]);
    const char *real = is_settled(selection, path) ? NULL : resolve(planner, path, NULL);
    struct private_text text;
    if (!real || !private_text_read(&text, real, MAX_SETTINGS_SIZE))
        return;
    string_list tables = {.items = words.items + 1, .count = words.count - 1};
    const char *excerpt = toml_excerpt(planner->arena, text.bytes, &tables);
    private_text_drop(&text);
    if (*excerpt)
        add_data(planner, path, excerpt, choice->origin);
}

static void pass_variables(struct planner *planner, const struct choice *choice)
{
    const char *exported = toolchain_value(planner->arena, choice->toolchain, "export");
    const char *usual = exported ? toolchain_usual_root(planner, choice->toolchain) : NULL;
    if (usual && !same(usual, choice->root))
        plan_setenv(planner->plan, planner->arena, exported, choice->root, choice->origin.label);

    string_list names = toolchain_words(planner->arena, choice->toolchain, "env");
    each (name, &names) {
        const char *value = env_get(planner->plan->caller.env, *name);
        if (value)
            plan_setenv(planner->plan, planner->arena, *name, value, choice->origin.label);
    }

    const char *setting = toolchain_value(planner->arena, choice->toolchain, "set");
    if (choice->exists && setting) {
        char *value = arena_strdup(planner->arena, setting);
        const char *name = strsep(&value, "=");
        plan_setenv(planner->plan, planner->arena, name, value, choice->origin.label);
    }
}

void show_selection(struct selection *selection)
{
    mount_shown(selection);
    each (choice, &selection->choices) {
        if (choice->exists) {
            hide_credentials(selection->planner, choice);
            show_excerpt(selection, choice);
        }
        pass_variables(selection->planner, choice);
    }
}
