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

/* A bare repository may have its work trees within it, and the others are not this run's. */
static void bind_parts(struct survey *survey, const struct repository *repository, bool writable)
{
    static const struct {
        const char *name;
        bool changes;
    } parts[] = {
        {"HEAD"},        {"config"},         {"hooks"},         {"info"},
        {"packed-refs"}, {"shallow"},        {"objects", true}, {"refs", true},
        {"logs", true},  {"reftable", true}, {"lfs", true},
    };
    for (size_t i = 0; i < COUNT(parts); i++) {
        const char *path = path_join(survey->arena, repository->common, parts[i].name);
        struct stat status;
        if (lstat(path, &status) == 0 && !S_ISLNK(status.st_mode))
            bind_data(survey, path, writable && parts[i].changes);
    }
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
