/* The programs that the host's git starts: hooks, and those that its configuration names. */
#include <fcntl.h>

#include "base/folder.h"
#include "base/path.h"
#include "workspace/git/survey.h"

static const char reason[] = "git's hooks";

static const char hook_names[] =
    "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg "
    "commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update "
    "proc-receive post-receive post-update reference-transaction push-to-checkout pre-auto-gc "
    "post-rewrite sendemail-validate post-index-change";

static const char *const program_keys[] = {
    "core.fsmonitor",  "core.editor",     "core.pager",       "core.sshcommand", "sequence.editor",
    "filter.*.clean",  "filter.*.smudge", "filter.*.process", "diff.external",   "diff.*.command",
    "diff.*.textconv", "merge.*.driver",  "gpg.program",      "gpg.*.program",   "hook.*.command",
};

/* A hook is often a link to a script in the work tree. Some runners keep theirs in NAME.d. */
static void guard_linked_hooks(struct planner *planner, const char *dir, bool descend)
{
    scoped_folder listing;
    folder_open(&listing, AT_FDCWD, dir);
    for (const struct dirent64 *entry; (entry = folder_next(&listing));) {
        if (entry->d_type == DT_LNK)
            route_freeze(planner, dir, entry->d_name, reason);
        else if (descend && entry->d_type == DT_DIR && ends_with(entry->d_name, ".d"))
            guard_linked_hooks(planner, path_join(planner->arena, dir, entry->d_name), false);
    }
    if (listing.failed)
        check_failure(planner, dir);
}

static void guard_hooks(struct planner *planner, const char *base, const char *path)
{
    struct route hooks = route_fix(planner, base, path, reason);
    if (hooks.type == S_IFDIR && path_within(survey_of(planner)->workspace, hooks.path)) {
        /* Freezing this folder would freeze the whole workspace. */
        string_list names = text_split(planner->arena, hook_names, " ");
        each (name, &names)
            route_freeze(planner, hooks.path, *name, reason);
    } else if (hooks.type) {
        freeze(planner, hooks.path, reason);
        guard_linked_hooks(planner, hooks.path, true);
    }
}

static void guard_hooks_path(struct planner *planner, const char *top, const char *value)
{
    const char *path = configured_path(planner, value);
    /* husky's hooks are in .husky/_, and each runs the script of its name in the folder above. */
    if (ends_with(path, "/_") || ends_with(path, "/_/"))
        guard_hooks(planner, top,
                    arena_strndup(planner->arena, path, (size_t)(strrchr(path, '_') - path)));
    guard_hooks(planner, top, path);
}

/* Any word of a command line may be the script: "python3 tools/clean.py %f". */
static void guard_command(struct planner *planner, const char *top, const char *command)
{
    string_list words = text_split(planner->arena, command, " \t\"';|&()");
    each (word, &words) {
        const char *path = configured_path(planner, *word);
        bool first = word == words.items;
        if (first ? strchr(path, '/') != NULL
                  : path[0] != '-' && route_find(planner, top, path).type == S_IFREG)
            route_freeze(planner, top, path, "a program in git's configuration");
    }
}

static void guard_configured(struct planner *planner, const char *top, const config_list *config)
{
    each (entry, config) {
        if (!entry->value || !entry->value[0])
            continue;
        if (gitconfig_is(entry, "core.hookspath"))
            guard_hooks_path(planner, top, entry->value);
        for (size_t i = 0; i < COUNT(program_keys); i++)
            if (gitconfig_is(entry, program_keys[i]) && strpbrk(entry->value, "/."))
                guard_command(planner, top, entry->value);
    }
}

void guard_programs(struct planner *planner, const struct repository *repository)
{
    guard_hooks(planner, repository->common, "hooks");
    guard_configured(planner, repository->top, &survey_of(planner)->any_config);
    guard_configured(planner, repository->top, &repository->any_config);
}

void watch_notable_files(struct planner *planner)
{
    static const struct {
        const char *name, *reason;
    } files[] = {
        {".envrc", "direnv runs it"},
        {".mcp.json", "agents start the servers that it lists"},
        {".pre-commit-config.yaml", "pre-commit runs what it lists"},
        {".claude/settings.json", "an agent runs the hooks that it lists"},
        {".vscode/tasks.json", "an editor can run its tasks"},
    };
    const struct git_survey *survey = survey_of(planner);
    if (!list_has(&survey->dot_names, ".git"))
        watch(planner, WATCH_NOTED, path_join(planner->arena, survey->workspace, ".git"),
              "git runs its hooks and what its configuration says");
    for (size_t i = 0; i < COUNT(files); i++) {
        const char *name = files[i].name,
                   *path = path_join(planner->arena, survey->workspace, name);
        struct watch *added = watch(planner, WATCH_NOTED, path, files[i].reason);
        if (list_has(&survey->dot_names, arena_strndup(planner->arena, name, strcspn(name, "/"))))
            added->before = stamp_at(AT_FDCWD, path);
    }
}
