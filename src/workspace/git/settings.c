#include <ctype.h>
#include <errno.h>
#include <pwd.h>
#include <stdio.h>

#include "base/path.h"
#include "spec/places.h"
#include "workspace/git/formats/pattern.h"
#include "workspace/git/steps.h"

enum { MAX_INCLUDE_DEPTH = 10 /* git's */, MAX_CONFIG_FILES = 4 * MAX_REPOSITORIES };

/* A file that includes itself is read thousands of times, so each one's limit bounds too little. */
enum { MAX_TOTAL_MIB = 256, MAX_TOTAL_SETTINGS = 2000000 };

static const char reason[] = "git's configuration";

struct loader {
    struct git *git;
    const struct repository *repository; /* for conditions; may be NULL */
    struct settings *settings;
};

/* A user who is not in /etc/passwd comes from a directory service. Only the caller is known then.
 */
static const char *home_of(const struct survey *survey, const char *name)
{
    const char *home = same(name, survey->plan->caller.name) ? survey->plan->caller.home : NULL;
    FILE *users = fopen("/etc/passwd", "re");
    for (const struct passwd *user; users && (user = fgetpwent(users));)
        if (same(user->pw_name, name))
            home = arena_strdup(survey->arena, user->pw_dir);
    if (users)
        fclose(users);
    return home;
}

const char *configured_path(const struct survey *survey, const char *value)
{
    struct arena *arena = survey->arena;
    const char *path = after_prefix(value, ":(optional)") ?: value;
    const char *installed = after_prefix(path, "%(prefix)/"), *rest = strchrnul(path, '/'), *home;
    if (installed)
        return path_join(arena, "/usr", installed);
    if (path[0] == '~' && rest > path + 1 &&
        (home = home_of(survey, arena_strndup(arena, path + 1, (size_t)(rest - path - 1)))))
        return arena_printf(arena, "%s%s", home, rest);
    return expand_tilde(arena, survey->plan->caller.env, path);
}

/* A pattern that ends with a slash matches everything below. */
static bool matches_below(struct arena *arena, const char *pattern, const char *path, bool any_case)
{
    if (ends_with(pattern, "/"))
        pattern = arena_printf(arena, "%s**", pattern);
    return pattern_matches(arena, pattern, path, any_case);
}

static bool is_in_folder(const struct loader *loader, const char *pattern, const char *from,
                         bool any_case)
{
    struct arena *arena = loader->git->arena;
    if (starts_with(pattern, "~/"))
        pattern = path_join(arena, pattern_escape(arena, loader->git->survey->plan->caller.home),
                            pattern + 2);
    else if (starts_with(pattern, "./"))
        pattern = path_join(arena, pattern_escape(arena, from), pattern + 2);
    else if (pattern[0] != '/')
        pattern = path_join(arena, "**", pattern);

    /* Run at the top of a work tree, git also tries the name that $PWD has for it. */
    const struct caller *caller = &loader->git->survey->plan->caller;
    const char *dir = loader->repository->dir;
    return matches_below(arena, pattern, dir, any_case) ||
           (same(dir, path_join(arena, caller->cwd, ".git")) &&
            matches_below(arena, pattern, path_join(arena, caller->named_cwd, ".git"), any_case));
}

static bool condition_holds(const struct loader *loader, const char *condition, const char *from)
{
    struct arena *arena = loader->git->arena;
    const struct repository *repository = loader->repository;
    const char *pattern;
    if (!repository)
        return false;
    if ((pattern = after_prefix(condition, "gitdir:")))
        return is_in_folder(loader, pattern, from, false);
    if ((pattern = after_prefix(condition, "gitdir/i:")))
        return is_in_folder(loader, pattern, from, true);
    if ((pattern = after_prefix(condition, "onbranch:"))) {
        const char *head = path_join(arena, repository->dir, "HEAD");
        const char *branch = pointer_read(arena, head, "ref: refs/heads/");
        return branch && matches_below(arena, pattern, branch, false);
    }
    if ((pattern = after_prefix(condition, "hasconfig:remote.*.url:")))
        each (entry, &repository->settings.active)
            if (gitconfig_is(entry, "remote.*.url") && entry->value &&
                pattern_matches(arena, pattern, entry->value, false))
                return true;
    return false;
}

/* An include is followed whatever its condition: a command can make one true, by a checkout. */
static bool load(const struct loader *loader, const char *base, const char *name, bool active,
                 int depth)
{
    struct survey *survey = loader->git->survey;
    struct walk file = route_freeze(survey, base, name, reason);
    if (file.type != S_IFREG || depth > MAX_INCLUDE_DEPTH)
        return true;
    if (++loader->git->config_files > MAX_CONFIG_FILES)
        return fail(survey->planner->error,
                    "git's configuration includes more than %d files; look at %s", MAX_CONFIG_FILES,
                    file.path);

    struct stamp stamp;
    const char *bytes = read_stamped(survey->arena, file.path, MAX_CONFIG_SIZE, &stamp);
    if (!bytes)
        return errno == EACCES || fail_errno(survey->planner->error, "read %s", file.path);
    if (is_open(survey, path_parent(survey->arena, file.path)))
        watch(survey, WATCH_NOTED, file.path, "git runs what it says")->before = stamp;

    /* After a bad line git runs nothing at all, so only the lines before it can matter. */
    config_list entries = {0};
    gitconfig_parse(survey->arena, bytes, stamp.size, &entries);
    if ((loader->git->config_bytes += stamp.size) > (size_t)MAX_TOTAL_MIB << 20 ||
        (loader->git->config_entries += entries.count) > MAX_TOTAL_SETTINGS)
        return fail(survey->planner->error,
                    "git's configuration has more than %d MiB or %d settings in all; look at %s",
                    MAX_TOTAL_MIB, MAX_TOTAL_SETTINGS, file.path);
    *list_push(survey->arena, &loader->settings->files) = (struct config_file){file.path, entries};
    each (entry, &entries) {
        if (active)
            *list_push(survey->arena, &loader->settings->active) = *entry;
        bool conditional = gitconfig_is(entry, "includeif.*.path");
        if (!entry->value || (!conditional && !gitconfig_is(entry, "include.path")))
            continue;

        /* A relative include is beside the file as it was named, not where a link led. */
        const char *included = configured_path(survey, entry->value);
        if (included[0] != '/')
            included = arena_printf(survey->arena, "%.*s%s", (int)(path_name(name) - name), name,
                                    included);
        const char *from = path_parent(survey->arena, file.path);
        bool applies = active && (!conditional || condition_holds(loader, entry->subsection, from));
        if (entry->value[0] && !load(loader, base, included, applies, depth + 1))
            return false;
    }
    return true;
}

bool load_repository_settings(struct git *git, struct repository *repository)
{
    struct loader loader = {git, repository, &repository->settings};
    if (!load(&loader, repository->common, "config", true, 0))
        return false;

    const char *format = gitconfig_value(&repository->settings.active, "extensions.objectformat");
    repository->index.hash_size = format && same(format, "sha256") ? SHA256_SIZE : SHA1_SIZE;

    /* `git sparse-checkout` turns this file on by itself, so one that is off is guarded too. */
    bool in_use =
        gitconfig_value(&repository->settings.active, "extensions.worktreeconfig") != NULL;
    return (!in_use && !is_open(git->survey, repository->dir)) ||
           load(&loader, repository->dir, "config.worktree", in_use, 0);
}

bool load_unused_settings(struct git *git, const char *dir, const char *name)
{
    return !may_exist(path_join(git->arena, dir, name)) ||
           load(&(struct loader){git, NULL, &git->unused}, dir, name, false, 0);
}

static const char *variable(const struct caller *caller, const char *name)
{
    const char *value = env_get(caller->env, name);
    return value && value[0] ? value : NULL;
}

static const char *to_lower(char *text)
{
    for (char *letter = text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return text;
}

/* GIT_CONFIG_KEY_0 and GIT_CONFIG_VALUE_0 are one setting, and so on. They outrank every file. */
static void load_variables(struct git *git)
{
    const struct caller *caller = &git->survey->plan->caller;
    struct config_file settings = {0};
    for (size_t i = 0; variable(caller, "GIT_CONFIG_COUNT"); i++) {
        const char *key = variable(caller, arena_printf(git->arena, "GIT_CONFIG_KEY_%zu", i));
        const char *value = variable(caller, arena_printf(git->arena, "GIT_CONFIG_VALUE_%zu", i));
        if (!key || !strchr(key, '.'))
            break;
        char *section = arena_strdup(git->arena, key), *name = strrchr(section, '.');
        *name++ = '\0';
        char *subsection = section;
        strsep(&subsection, ".");
        struct config_entry entry = {to_lower(section), subsection, to_lower(name), value};
        *list_push(git->arena, &settings.entries) = entry;
        *list_push(git->arena, &git->user.active) = entry;
    }
    if (settings.entries.count)
        *list_push(git->arena, &git->user.files) = settings;
}

bool load_user_settings(struct git *git)
{
    struct survey *survey = git->survey;
    const struct caller *caller = &survey->plan->caller;
    struct loader loader = {git, git->own, &git->user};

    const char *system = variable(caller, "GIT_CONFIG_SYSTEM"),
               *global = variable(caller, "GIT_CONFIG_GLOBAL");
    if (!load(&loader, caller->cwd, system ? system : "/etc/gitconfig",
              !variable(caller, "GIT_CONFIG_NOSYSTEM"), 0))
        return false;

    const char *xdg = variable(caller, "XDG_CONFIG_HOME");
    const char *name = path_join(survey->arena, xdg ? xdg : ".config", "git");
    struct walk folder = route_fix(survey, caller->home, name, reason);
    if (folder.type == S_IFDIR) {
        git->user_folder = path_join(survey->arena, caller->home, name);
        if (!load(&loader, folder.path, "config", !global, 0))
            return false;
    }
    if (!load(&loader, caller->home, ".gitconfig", !global, 0) ||
        (global && !load(&loader, caller->cwd, global, true, 0)))
        return false;
    load_variables(git);
    return true;
}
