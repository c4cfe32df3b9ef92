/* The hooks that the host's git runs, wherever its configuration puts them. */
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
    if (ends_with(path, "/_") || ends_with(path, "/_/")) {
        guard_hooks(survey, top,
                    arena_strndup(survey->arena, path, (size_t)(strrchr(path, '_') - path)));
        *list_push(survey->arena, &survey->hook_path) =
            path_join(survey->arena, top, "node_modules/.bin");
    }
    guard_hooks(survey, top, path);
}

static void guard_configured(struct survey *survey, const char *top,
                             const struct settings *settings)
{
    each (file, &settings->files)
        each (entry, &file->entries)
            if (gitconfig_is(entry, "core.hookspath") && entry->value && entry->value[0])
                guard_hooks_path(survey, top, entry->value);
}

void guard_all_hooks(struct git *git, const struct repository *repository)
{
    guard_hooks(git->survey, repository->common, "hooks");
    guard_configured(git->survey, repository->top, &git->user);
    guard_configured(git->survey, repository->top, &repository->settings);
}
