/*
 * A linked work tree, a submodule and a .git that is a link keep their data outside the workspace.
 * An earlier run may have written the pointer, so the data is mounted only if it points back.
 */
#include <fcntl.h>

#include "base/files.h"
#include "base/path.h"
#include "workspace/git/steps.h"

static void bind_data(struct survey *survey, const char *path, bool writable)
{
    add_bind(survey->planner, path, path, writable ? MOUNT_WRITABLE : 0, own_origin(GIT_DATA));
    if (writable)
        taint(survey->planner, path);
}

/*
 * The folder around the parts is the sandbox's own, so a part that git adds would end with the run.
 * `git gc` would move every branch into such a packed-refs. So each must last, or git must fail.
 */
static void stand_in_for(struct survey *survey, const struct repository *repository,
                         const char *path)
{
    struct planner *planner = survey->planner;
    struct plan *plan = survey->plan;
    const char *name = path_name(path);
    /* The stash is a log. hutch makes a folder for the caller alone, which others could not use. */
    if (same(name, "logs") && plan->caller.uid == plan->identity.host_uid &&
        !gitconfig_value(&repository->settings.active, "core.sharedrepository") &&
        !may_exist(path)) {
        *list_push(survey->arena, &plan->own_folders) = path;
        bind_data(survey, path, true);
    } else if (is_one_of(name, "logs lfs")) {
        add_mount(planner, MOUNT_TMPFS, path, own_origin(GIT_DATA));
    } else if (same(name, "packed-refs")) {
        add_data(planner, path, "# pack-refs with: sorted \n", own_origin(GIT_DATA));
    } else if (same(name, "shallow")) {
        /* Even an empty file of that name would make the repository a shallow one. */
        add_data(planner, arena_printf(survey->arena, "%s.lock", path), "", own_origin(GIT_DATA));
    }
}

/* Packing on the host removes the branches' own files, and the sandbox keeps the old list. */
static void watch_packing(struct survey *survey, const struct repository *repository)
{
    const char *path = path_join(survey->arena, repository->common, "packed-refs");
    survey->plan->git->packed_refs = path;
    watch(survey, WATCH_TOLD, path,
          "Git packed this repository's refs outside meanwhile, which hid the branches from the "
          "sandbox. If it made a commit after that, see that `git log` still has the branch's "
          "history; `git reflog` leads back to it.")
        ->before = stamp_at(AT_FDCWD, path);
}

/* A bare repository may have its work trees within it, and the others are not this run's. */
static void bind_parts(struct survey *survey, const struct repository *repository, bool writable)
{
    /* Without the other trees' indexes, `git prune` would delete what is staged there. */
    string_list parts = text_split(
        survey->arena,
        "HEAD config hooks info packed-refs shallow index worktrees objects refs logs reftable lfs",
        " ");
    each (name, &parts) {
        const char *path = path_join(survey->arena, repository->common, *name);
        struct stat status;
        if (lstat(path, &status) == 0 && !S_ISLNK(status.st_mode))
            bind_data(survey, path, writable && is_one_of(*name, "objects refs logs reftable lfs"));
        else if (writable)
            stand_in_for(survey, repository, path);
    }
    if (writable)
        watch_packing(survey, repository);
    if (!same(repository->dir, repository->common))
        bind_data(survey, repository->dir, writable);
}

/* Makes `name` lead to `target` inside, if it would lead to nothing. */
static void add_alias(struct survey *survey, const char *name, const char *target)
{
    const struct table *index = &survey->planner->index;
    const struct mount *holder = backing_of(survey->planner, name);
    if ((!holder || holder->kind == MOUNT_TMPFS) && !marked_at(index, name, MARK_ANY_MOUNT) &&
        !marked_below(index, name, MARK_ANY_MOUNT) &&
        !marked_above(index, name, MARK_OF(MOUNT_SYMLINK)))
        add_mount(survey->planner, MOUNT_SYMLINK, name, own_origin(GIT_DATA))->source = target;
}

/* The pointer may lead through a link of the host's, or start from a workspace that was moved. */
static void keep_pointers_valid(struct survey *survey, const struct repository *repository)
{
    struct arena *arena = survey->arena;
    const char *dest = survey->plan->workspace_dest;
    const char *file = path_join(arena, repository->top, ".git");
    const char *pointer = pointer_read(arena, file, "gitdir: ");
    if (pointer || (pointer = read_link(arena, AT_FDCWD, file)))
        add_alias(survey, path_clean(arena, path_join(arena, dest, pointer)), repository->dir);
    if (gitconfig_value(&repository->settings.active, "core.worktree"))
        add_alias(survey, repository->top, dest);
}

void show_outside_data(struct survey *survey, struct repository *repository)
{
    struct plan *plan = survey->plan;
    const struct spec *spec = survey->plan->spec;
    const char *common = repository->common, *seen = seen_at(survey->planner, common);
    plan->git->outside = true;

    /* A sandbox that could write to `dir` could have made it name any common folder. */
    repository->trusted =
        (!is_tainted(survey->planner, repository->dir) || is_tainted(survey->planner, common)) &&
        repository->points_back;
    if (seen && same(seen, common) && (spec->git == GIT_RO || is_open(survey, common)))
        return;
    if (!repository->trusted) {
        if (!seen)
            survey_note(
                survey,
                "Git does not work inside: .git leads to %s, and nothing there shows that it "
                "belongs to this workspace. If it does, name that folder with --ro.",
                common);
        return;
    }
    each (rule, &survey->planner->rules)
        if (rule->path && same(rule->dest, common))
            return;

    bool drafted = spec->draft || spec->discard, writable = spec->git == GIT_RW && !drafted;
    if (spec->git == GIT_RW && drafted)
        survey_note(survey, "Git's data is read-only: it lies in %s, beyond the draft.", common);
    if (path_within(plan->workspace, common))
        bind_parts(survey, repository, writable);
    else
        bind_data(survey, common, writable);
    keep_pointers_valid(survey, repository);
}
