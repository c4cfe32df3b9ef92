/* Git's configuration inside: the user's name and habits, no credentials, and what is hidden. */
#include <fcntl.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/path.h"
#include "workspace/git/formats/pattern.h"
#include "workspace/git/survey.h"

static const char origin[] = "git's settings";

static const char *const identity_keys[] = {
    "user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
};

/* These decide what a status shows or a commit holds, and none has room for a credential. */
static const char *const habit_keys[] = {
    "core.autocrlf",       "core.eol",           "core.safecrlf",       "core.quotepath",
    "core.whitespace",     "init.defaultbranch", "merge.conflictstyle", "diff.algorithm",
    "diff.renames",        "filter.lfs.clean",   "filter.lfs.smudge",   "filter.lfs.process",
    "filter.lfs.required",
};

static const struct {
    const char *variable, *section, *name;
} identity_variables[] = {
    {"GIT_AUTHOR_NAME", "author", "name"},
    {"GIT_AUTHOR_EMAIL", "author", "email"},
    {"GIT_COMMITTER_NAME", "committer", "name"},
    {"GIT_COMMITTER_EMAIL", "committer", "email"},
};

/* The user's global lists. */
struct lists {
    const char *ignore, *attributes;
};

static void set(struct buffer *out, const char *section, const char *subsection, const char *name,
                const char *value)
{
    gitconfig_format(out, &(struct config_entry){section, subsection, name, value});
}

static void copy_keys(struct buffer *out, const config_list *config, const char *const *keys,
                      size_t count)
{
    each (entry, config)
        for (size_t i = 0; i < count; i++)
            if (gitconfig_is(entry, keys[i]))
                gitconfig_format(out, entry);
}

static void add_identity(struct buffer *out, const struct git_survey *survey)
{
    if (getenv("EMAIL"))
        set(out, "user", NULL, "email", getenv("EMAIL"));
    copy_keys(out, &survey->config, identity_keys, COUNT(identity_keys));
    /* The repository may take the name from an include that cannot be seen inside. */
    if (survey->own && survey->own->trusted)
        copy_keys(out, &survey->own->config, identity_keys, COUNT(identity_keys));
    for (size_t i = 0; i < COUNT(identity_variables); i++) {
        const char *value = getenv(identity_variables[i].variable);
        if (value)
            set(out, identity_variables[i].section, NULL, identity_variables[i].name, value);
    }
}

/* Only the user's own configuration may name the file: its text is copied into the sandbox. */
static const char *read_user_list(struct planner *planner, const char *key, const char *usual)
{
    const struct git_survey *survey = survey_of(planner);
    const char *path = gitconfig_value(&survey->config, key);
    if (!path && !survey->user_folder)
        return "";
    path = path ? configured_path(planner, path)
                : path_join(planner->arena, survey->user_folder, usual);

    const char *home = planner->plan->caller.home, *below = path_below(path, home);
    struct route file = route_find(planner, home, below ? below : path);
    const char *text = file.type == S_IFREG && !file.steered
                           ? read_stamped(planner->arena, file.path, MAX_CONFIG_SIZE, NULL)
                           : NULL;
    return text ? text : "";
}

/* A generated file gives way where the user mounts a folder of the host's. */
static bool is_hosts(const struct planner *planner, const char *dest)
{
    const struct mount *below = backing_of(planner, dest);
    return below && below->kind == MOUNT_BIND;
}

static const char *add_own_file(struct planner *planner, const char *name, size_t number,
                                const char *text)
{
    const char *folder = is_hosts(planner, "/run/hutch") ? "/.hutch" : "/run/hutch";
    const char *dest = arena_printf(planner->arena, "%s/git-%s-%zu", folder, name, number);
    add_file(planner, dest, text, own_origin(origin));
    return dest;
}

static void add_lists(struct planner *planner, struct buffer *out, struct lists lists,
                      size_t number)
{
    if (lists.ignore[0])
        set(out, "core", NULL, "excludesFile",
            add_own_file(planner, "ignore", number, lists.ignore));
    if (lists.attributes[0])
        set(out, "core", NULL, "attributesFile",
            add_own_file(planner, "attributes", number, lists.attributes));
}

/* `lists`, and then the lines that keep git off this repository's hidden files. */
static struct lists with_hidden(struct planner *planner, const struct repository *repository,
                                struct lists lists)
{
    struct buffer ignore = {.arena = planner->arena}, attributes = {.arena = planner->arena};
    buffer_printf(&ignore, "%s\n", lists.ignore);
    buffer_printf(&attributes, "%s\n", lists.attributes);
    each (covered, &survey_of(planner)->covered) {
        if (covered->repository != repository)
            continue;
        const char *pattern =
            pattern_escape(planner->arena, path_below(covered->path, repository->top));
        buffer_printf(&ignore, "/%s\n", pattern);
        buffer_printf(&attributes, "/%s filter=hutch-hidden -text -working-tree-encoding\n",
                      pattern);
    }
    return (struct lists){ignore.bytes, attributes.bytes};
}

static const char *read_info(struct planner *planner, const char *info, const char *name)
{
    const char *path = path_join(planner->arena, info, name);
    const char *text = read_stamped(planner->arena, path, MAX_CONFIG_SIZE, NULL);
    if (!text)
        check_failure(planner, path);
    return text ? text : "";
}

/* A project's own attributes outrank the user's. Only those in info/ outrank the project's. */
static bool replace_info(struct planner *planner, const struct repository *repository)
{
    struct arena *arena = planner->arena;
    struct route info = route_find(planner, repository->common, "info");
    const char *dest = info.type == S_IFDIR && !info.steered ? seen_at(planner, info.path) : NULL;
    if (!dest)
        return fail(planner->error,
                    "cannot keep git from committing a hidden file as empty without the folder "
                    "%s/info; create it, or use --git ro",
                    repository->common);

    struct lists own = {read_info(planner, info.path, "exclude"),
                        read_info(planner, info.path, "attributes")};
    struct lists lists = with_hidden(planner, repository, own);
    add_mount(planner, MOUNT_TMPFS, dest, own_origin(origin))->size = 4 * MAX_CONFIG_SIZE;
    add_file(planner, path_join(arena, dest, "exclude"), lists.ignore, own_origin(origin));
    add_file(planner, path_join(arena, dest, "attributes"), lists.attributes, own_origin(origin));
    const char *sparse = read_info(planner, info.path, "sparse-checkout");
    if (sparse[0])
        add_file(planner, path_join(arena, dest, "sparse-checkout"), sparse, own_origin(origin));
    return true;
}

/* Only for this repository: a test suite's own ones may well have a .env to commit. */
static bool tell_of_hidden(struct planner *planner, struct buffer *out,
                           const struct repository *repository, struct lists user, size_t number)
{
    bool any = false, contested = gitconfig_value(&repository->config, "core.excludesfile") ||
                                  gitconfig_value(&repository->config, "core.attributesfile");
    each (covered, &survey_of(planner)->covered) {
        any |= covered->repository == repository;
        contested |= covered->repository == repository && covered->tracked;
    }
    const char *dir = any ? seen_at(planner, repository->dir) : NULL;
    if (!dir)
        return true;

    /* Asked for a hidden file's content, git gets what it has already, or an error. */
    struct buffer own = {.arena = planner->arena};
    set(&own, "filter", "hutch-hidden", "clean", "git cat-file blob :0:%f");
    set(&own, "filter", "hutch-hidden", "smudge", "cat");
    set(&own, "filter", "hutch-hidden", "required", "true");
    add_lists(planner, &own, with_hidden(planner, repository, user), number);
    set(out, "includeIf",
        arena_printf(planner->arena, "gitdir:%s", pattern_escape(planner->arena, dir)), "path",
        add_own_file(planner, "config", number, own.bytes));
    return !contested || !repository->writable || replace_info(planner, repository);
}

static void add_system_config(struct planner *planner, const char *text)
{
    const char *dest = "/etc/gitconfig";
    bool taken = is_hosts(planner, dest);
    if (taken)
        dest = add_own_file(planner, "config", 0, text);
    else
        add_file(planner, dest, text, own_origin(origin));
    /* A git from conda or Homebrew would look under its own prefix, and commit hidden files. */
    if (taken || planner->spec->git == GIT_RW)
        plan_setenv(planner->plan, planner->arena, "GIT_CONFIG_SYSTEM", dest, origin);
}

bool configure_git_inside(struct planner *planner)
{
    const struct git_survey *survey = survey_of(planner);
    struct plan *plan = planner->plan;
    struct buffer out = {.arena = planner->arena};
    if (!plan->workspace && !plan->git->repositories.count)
        return true;

    add_identity(&out, survey);
    copy_keys(&out, &survey->config, habit_keys, COUNT(habit_keys));
    struct lists user = {read_user_list(planner, "core.excludesfile", "ignore"),
                         read_user_list(planner, "core.attributesfile", "attributes")};
    add_lists(planner, &out, user, 0);

    size_t number = 0;
    each (repository, &plan->git->repositories) {
        /* Owners look different inside, and the sandbox is the answer to git's worry. */
        const char *top = seen_at(planner, (*repository)->top);
        if (top)
            set(&out, "safe", NULL, "directory", top);
        hide_git_tokens(planner, *repository);
        if (!tell_of_hidden(planner, &out, *repository, user, ++number))
            return false;
    }

    if (out.size)
        add_system_config(planner, out.bytes);
    return true;
}
