/* Git's configuration inside: the user's name and habits, no credentials, and what is hidden. */
#include <fcntl.h>

#include "base/files.h"
#include "base/path.h"
#include "workspace/git/formats/pattern.h"
#include "workspace/git/steps.h"

static const char origin[] = "git's settings";

static const char *const identity_keys[] = {
    "user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
};

/* These decide what a status shows or history holds, and none has room for a credential. */
static const char *const habit_keys[] = {
    "core.autocrlf",
    "core.eol",
    "core.safecrlf",
    "core.quotepath",
    "core.whitespace",
    "init.defaultbranch",
    "merge.conflictstyle",
    "diff.algorithm",
    "diff.renames",
    "filter.lfs.clean",
    "filter.lfs.smudge",
    "filter.lfs.process",
    "filter.lfs.required",
    "pull.rebase",
    "pull.ff",
    "merge.ff",
    "rebase.autostash",
    "rebase.autosquash",
    "push.default",
};

/* A person expects these too. A script or an agent is better off with git's usual output. */
static const char shell_sections[] =
    "alias color column pretty log status grep help advice rerere rebase pager";
static const char *const shell_keys[] = {
    "core.editor", "core.pager", "sequence.editor", "format.pretty",          "commit.verbose",
    "branch.sort", "tag.sort",   "diff.colormoved", "interactive.difffilter",
};

/* The text of an ignore file and of an attributes file. */
struct lists {
    const char *ignore, *attributes;
};

static void copy_keys(struct buffer *out, const config_list *config, const char *const *keys,
                      size_t count)
{
    each (entry, config)
        for (size_t i = 0; i < count; i++)
            if (gitconfig_is(entry, keys[i]))
                gitconfig_format(out, entry);
}

static void add_identity(struct buffer *out, const struct git *git)
{
    char *const *env = git->survey->plan->caller.env;
    gitconfig_set(out, "user", NULL, "email", env_get(env, "EMAIL"));
    copy_keys(out, &git->user.active, identity_keys, COUNT(identity_keys));
    /* The repository may take the name from an include that cannot be seen inside. */
    if (git->own && git->own->trusted)
        copy_keys(out, &git->own->settings.active, identity_keys, COUNT(identity_keys));
    gitconfig_set(out, "author", NULL, "name", env_get(env, "GIT_AUTHOR_NAME"));
    gitconfig_set(out, "author", NULL, "email", env_get(env, "GIT_AUTHOR_EMAIL"));
    gitconfig_set(out, "committer", NULL, "name", env_get(env, "GIT_COMMITTER_NAME"));
    gitconfig_set(out, "committer", NULL, "email", env_get(env, "GIT_COMMITTER_EMAIL"));
}

/* An alias is free text, so one that so much as mentions a credential stays out. */
static bool may_have_token(struct arena *arena, struct config_entry entry)
{
    static const char *const signs[] = {"token", "passw", "secret", "apikey", "api_key", "bearer"};
    for (size_t i = 0; entry.value && i < COUNT(signs); i++)
        if (strcasestr(entry.value, signs[i]))
            return true;
    return remove_tokens(arena, &entry);
}

static void add_shell_habits(struct buffer *out, const struct git *git)
{
    config_list harmless = {0};
    each (entry, &git->user.active) {
        /* An editor that is told to wait has a window of its own, which it cannot open inside. */
        bool needs_window = same(entry->name, "editor") && entry->value &&
                            (strstr(entry->value, " --wait") || ends_with(entry->value, " -w"));
        if (needs_window || may_have_token(git->arena, *entry))
            continue;
        if (is_one_of(entry->section, shell_sections))
            gitconfig_format(out, entry);
        else
            *list_push(git->arena, &harmless) = *entry;
    }
    copy_keys(out, &harmless, shell_keys, COUNT(shell_keys));
}

/* Only the user's own configuration may name the file: its text is copied into the sandbox. */
static const char *read_user_list(struct git *git, const char *key, const char *usual)
{
    struct survey *survey = git->survey;
    const char *path = gitconfig_value(&git->user.active, key);
    if (!path && !git->user_folder)
        return "";
    path = path ? configured_path(survey, path) : path_join(survey->arena, git->user_folder, usual);

    const char *home = survey->plan->caller.home, *below = path_below(path, home);
    struct walk file = route_find(survey, home, below ? below : path);
    const char *text = file.type == S_IFREG && !route_is_tainted(survey, &file)
                           ? read_stamped(survey->arena, file.path, MAX_CONFIG_SIZE, NULL)
                           : NULL;
    return text ? text : "";
}

/* add_file leaves a file out where the user mounts a folder of the host's. */
static bool is_on_host_folder(const struct survey *survey, const char *dest)
{
    const struct mount *below = backing_of(survey->planner, dest);
    return below && (below->kind == MOUNT_BIND || below->kind == MOUNT_DATA);
}

const char *own_folder(const struct survey *survey)
{
    return is_on_host_folder(survey, "/run/hutch") ? "/.hutch" : "/run/hutch";
}

const char *add_own_file(struct survey *survey, const char *name, size_t number, const char *text)
{
    if (!text[0])
        return NULL;
    const char *dest =
        arena_printf(survey->arena, "%s/git-%s-%zu", own_folder(survey), name, number);
    add_file(survey->planner, dest, text, own_origin(origin));
    return dest;
}

static void add_lists(struct survey *survey, struct buffer *out, struct lists lists, size_t number)
{
    gitconfig_set(out, "core", NULL, "excludesFile",
                  add_own_file(survey, "ignore", number, lists.ignore));
    gitconfig_set(out, "core", NULL, "attributesFile",
                  add_own_file(survey, "attributes", number, lists.attributes));
}

/* `lists`, and then the lines that keep git off this repository's hidden files. */
static struct lists with_hidden(struct survey *survey, const struct repository *repository,
                                struct lists lists)
{
    struct buffer ignore = {.arena = survey->arena}, attributes = {.arena = survey->arena};
    buffer_printf(&ignore, "%s\n", lists.ignore);
    buffer_printf(&attributes, "%s\n", lists.attributes);
    each (name, &repository->hidden) {
        const char *pattern = pattern_escape(survey->arena, *name);
        buffer_printf(&ignore, "/%s\n", pattern);
        buffer_printf(&attributes, "/%s filter=hutch-hidden -text -working-tree-encoding\n",
                      pattern);
    }
    return (struct lists){ignore.bytes, attributes.bytes};
}

static const char *read_info(struct survey *survey, const char *info, const char *name)
{
    const char *path = path_join(survey->arena, info, name);
    const char *text = read_stamped(survey->arena, path, MAX_CONFIG_SIZE, NULL);
    if (!text)
        survey_check_errno(survey, path);
    return text ? text : "";
}

/* The project's .gitattributes could overrule ours, unless ours are in .git/info. */
static bool replace_info(struct survey *survey, const struct repository *repository)
{
    struct arena *arena = survey->arena;
    struct walk info = route_find(survey, repository->common, "info");
    const char *dest = info.type == S_IFDIR && !route_is_tainted(survey, &info)
                           ? seen_at(survey->planner, info.path)
                           : NULL;
    if (!dest)
        return fail(survey->planner->error,
                    "cannot keep git from committing a hidden file as empty without the folder "
                    "%s/info; create it, or use --git ro",
                    repository->common);

    struct lists own = {read_info(survey, info.path, "exclude"),
                        read_info(survey, info.path, "attributes")};
    struct lists lists = with_hidden(survey, repository, own);
    add_mount(survey->planner, MOUNT_TMPFS, dest, own_origin(origin))->size = 4 * MAX_CONFIG_SIZE;
    add_file(survey->planner, path_join(arena, dest, "exclude"), lists.ignore, own_origin(origin));
    add_file(survey->planner, path_join(arena, dest, "attributes"), lists.attributes,
             own_origin(origin));
    const char *sparse = read_info(survey, info.path, "sparse-checkout");
    if (sparse[0])
        add_file(survey->planner, path_join(arena, dest, "sparse-checkout"), sparse,
                 own_origin(origin));
    return true;
}

/* These settings hold for this repository alone: one that a test makes may commit a .env. */
static bool tell_of_hidden(struct survey *survey, struct buffer *out,
                           const struct repository *repository, struct lists user, size_t number)
{
    const char *dir = repository->hidden.count ? seen_at(survey->planner, repository->dir) : NULL;
    if (!dir)
        return true;

    /* Asked for a hidden file's content, git gets what it has already, or an error. */
    struct buffer own = {.arena = survey->arena};
    gitconfig_set(&own, "filter", "hutch-hidden", "clean", "git cat-file blob :0:%f");
    gitconfig_set(&own, "filter", "hutch-hidden", "smudge", "cat");
    gitconfig_set(&own, "filter", "hutch-hidden", "required", "true");
    add_lists(survey, &own, with_hidden(survey, repository, user), number);
    gitconfig_set(out, "includeIf",
                  arena_printf(survey->arena, "gitdir:%s", pattern_escape(survey->arena, dir)),
                  "path", add_own_file(survey, "config", number, own.bytes));

    /* The user's lists, which these settings replace, can be overruled by the repository's. */
    const config_list *config = &repository->settings.active;
    bool may_be_overruled = repository->hides_tracked ||
                            gitconfig_value(config, "core.excludesfile") ||
                            gitconfig_value(config, "core.attributesfile");
    return !may_be_overruled || !is_open(survey, repository->dir) ||
           replace_info(survey, repository);
}

/*
 * Git LFS stores a file before it tells git whether that has changed, even for `git status`. Where
 * git's data is read-only it gets a layer to write to, which ends with the sandbox.
 */
static void add_lfs_layer(struct git *git, const struct repository *repository)
{
    struct survey *survey = git->survey;
    const config_list *own = &repository->settings.active;
    if (repository->writable || !repository->trusted ||
        (!gitconfig_value(&git->user.active, "filter.lfs.clean") &&
         !gitconfig_value(own, "filter.lfs.clean")))
        return;
    struct walk store =
        route_find(survey, repository->common, gitconfig_value(own, "lfs.storage") ?: "lfs");
    const char *dest = store.type == S_IFDIR ? seen_at(survey->planner, store.path) : NULL;
    if (!dest || is_open(survey, store.path) || !path_within(store.path, repository->common) ||
        marked_above(&survey->planner->index, dest, MARK_OF(MOUNT_OVERLAY)))
        return;
    struct mount *layer = add_mount(survey->planner, MOUNT_OVERLAY, dest, own_origin("Git LFS"));
    layer->source = store.path;
    layer->flags = MOUNT_WRITABLE | MOUNT_OPTIONAL;
    layer->options = "userxattr";
    layer->size = scratch_size(survey->plan->spec);
}

static void add_system_config(struct survey *survey, const char *text)
{
    const char *dest = "/etc/gitconfig";
    bool taken = is_on_host_folder(survey, dest);
    if (taken)
        dest = add_own_file(survey, "config", 0, text);
    else
        add_file(survey->planner, dest, text, own_origin(origin));
    /* A git from conda or Homebrew would look under its own prefix, and commit hidden files. */
    if (taken || survey->plan->spec->git == GIT_RW)
        plan_setenv(survey->plan, survey->arena, "GIT_CONFIG_SYSTEM", dest, origin);
}

bool git_set_up_inside(struct git *git)
{
    struct survey *survey = git->survey;
    struct buffer out = {.arena = survey->arena};
    if (!survey->plan->workspace && !git->repositories.count)
        return true;

    add_identity(&out, git);
    copy_keys(&out, &git->user.active, habit_keys, COUNT(habit_keys));
    if (survey->plan->context->command.interactive)
        add_shell_habits(&out, git);
    set_up_commits(git, &out);
    pass_git_variables(git);
    struct lists user = {read_user_list(git, "core.excludesfile", "ignore"),
                         read_user_list(git, "core.attributesfile", "attributes")};
    add_lists(survey, &out, user, 0);

    hide_git_tokens(git);
    size_t number = 0;
    each (repository, &git->repositories) {
        /* Git refuses a repository that seems another user's, and ids may differ inside. */
        gitconfig_set(&out, "safe", NULL, "directory",
                      seen_at(survey->planner, (*repository)->top));
        add_lfs_layer(git, *repository);
        if (!tell_of_hidden(survey, &out, *repository, user, ++number))
            return false;
    }

    if (out.size)
        add_system_config(survey, out.bytes);
    return true;
}
