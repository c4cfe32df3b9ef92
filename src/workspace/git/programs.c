/* The programs that the host's git starts: hooks, and those that its configuration names. */
#include <fcntl.h>

#include "base/folder.h"
#include "base/path.h"
#include "workspace/git/steps.h"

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
static void guard_linked_hooks(struct survey *survey, const char *dir, bool descend)
{
    scoped_folder folder;
    folder_open(&folder, AT_FDCWD, dir);
    for (const struct dirent64 *entry; (entry = folder_next(&folder));) {
        if (entry->d_type == DT_LNK)
            route_freeze(survey, dir, entry->d_name, reason);
        else if (descend && entry->d_type == DT_DIR && ends_with(entry->d_name, ".d"))
            guard_linked_hooks(survey, path_join(survey->arena, dir, entry->d_name), false);
    }
    if (folder.failed)
        survey_check_errno(survey, dir);
}

static void guard_hooks(struct survey *survey, const char *base, const char *path)
{
    struct walk hooks = route_fix(survey, base, path, reason);
    if (hooks.type == S_IFDIR && path_within(survey->workspace, hooks.path)) {
        /* Freezing this folder would freeze the whole workspace. */
        string_list names = text_split(survey->arena, hook_names, " ");
        each (name, &names)
            route_freeze(survey, hooks.path, *name, reason);
    } else if (hooks.type) {
        freeze(survey, hooks.path, reason);
        guard_linked_hooks(survey, hooks.path, true);
    }
}

static void guard_hooks_path(struct survey *survey, const char *top, const char *value)
{
    const char *path = configured_path(survey, value);
    /* husky's hooks are in .husky/_, and each runs the script of its name in the folder above. */
    if (ends_with(path, "/_") || ends_with(path, "/_/"))
        guard_hooks(survey, top,
                    arena_strndup(survey->arena, path, (size_t)(strrchr(path, '_') - path)));
    guard_hooks(survey, top, path);
}

/* Any word of a command line may be the script: "python3 tools/clean.py %f". */
static void guard_command(struct survey *survey, const char *top, const char *command)
{
    string_list words = text_split(survey->arena, command, " \t\"';|&()");
    each (word, &words) {
        const char *path = configured_path(survey, *word);
        bool first = word == words.items;
        if (first ? strchr(path, '/') != NULL
                  : path[0] != '-' && route_find(survey, top, path).type == S_IFREG)
            route_freeze(survey, top, path, "a program in git's configuration");
    }
}

static void guard_configured(struct survey *survey, const char *top, const config_list *config)
{
    each (entry, config) {
        if (!entry->value || !entry->value[0])
            continue;
        if (gitconfig_is(entry, "core.hookspath"))
            guard_hooks_path(survey, top, entry->value);
        for (size_t i = 0; i < COUNT(program_keys); i++)
            if (gitconfig_is(entry, program_keys[i]) && strpbrk(entry->value, "/."))
                guard_command(survey, top, entry->value);
    }
}

void guard_programs(struct git *git, const struct repository *repository)
{
    struct survey *survey = git->survey;
    guard_hooks(survey, repository->common, "hooks");
    each (file, &git->user.files)
        guard_configured(survey, repository->top, &file->entries);
    each (file, &repository->settings.files)
        guard_configured(survey, repository->top, &file->entries);
}
