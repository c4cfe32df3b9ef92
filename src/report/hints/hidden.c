#include <fcntl.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"
#include "report/hints/hints.h"
#include "sandbox/mounts/covers.h"

enum { MOST_NAMED = 8 };

/* Asking makes the cover ready for the next job. */
static bool was_read(struct arena *arena, int covers, const struct mount *cover)
{
    struct stat status;
    const char *name = cover_name(arena, cover->dest);
    return fstatat(covers, name, &status, 0) == 0 && status.st_atime != 0 &&
           mark_cover_unread(covers, name);
}

/* A toolchain reads its own settings at each start, and nearly always does without them. */
static bool is_toolchains_own(const struct mount *cover)
{
    return cover->origin.kind == ORIGIN_TOOLCHAIN || path_within(cover->dest, "/usr");
}

static const char *as_typed(struct arena *arena, const struct plan *plan, const char *path)
{
    const char *near = path_below(path, plan->caller.cwd);
    return text_quote(arena, near && *near && !strchr("~-", *near) ? near : path);
}

static const char *option_for(struct arena *arena, const struct plan *plan,
                              const struct mount *cover, const char *flag)
{
    /* Nobody is told to undo their own --hide. */
    enum origin_kind kind = cover->origin.kind;
    if (kind == ORIGIN_FLAG || kind == ORIGIN_PROFILE || kind == ORIGIN_PROJECT)
        return NULL;
    const struct mount *below = cover->below;
    while (below && below->kind != MOUNT_BIND && below->kind != MOUNT_OVERLAY)
        below = below->below;
    if (!flag || !below || plan->spec->image_workspace || strstr(cover->dest, ":/") ||
        strstr(cover->dest, ":~"))
        return "--secrets show";

    /* Under a draft the workspace's mount may show a copy. */
    bool is_workspace = plan->workspace && same(below->dest, plan->workspace_dest);
    const char *source = path_join(arena, is_workspace ? plan->workspace : below->source,
                                   path_below(cover->dest, below->dest));
    return arena_printf(arena, "%s %s", flag,
                        same(source, cover->dest)
                            ? as_typed(arena, plan, source)
                            : text_quote(arena, arena_printf(arena, "%s:%s", source, cover->dest)));
}

/* People paste all that --why lists, so there a secret gets a note and no entry. */
static void tell(const struct plan *plan, const char *detail, const char *option,
                 struct result *result)
{
    if (!plan->spec->why)
        result_block(result, WALL_PATH, detail, option);
    else if (option)
        result_note(result, "%s; %s allows it.", detail, option);
    else
        result_note(result, "%s.", detail);
}

/* `flag` is the one to name its path with, or NULL if that would not do. */
static void tell_of_cover(const struct plan *plan, const struct mount *cover, const char *effect,
                          const char *flag, struct result *result)
{
    scoped_arena arena = {0};
    const char *option = option_for(&arena, plan, cover, flag);
    tell(plan,
         arena_printf(&arena, "%s is hidden%s%s%s", as_typed(&arena, plan, cover->dest),
                      option ? "" : " by ", option ? "" : cover->origin.label, effect),
         option, result);
}

static bool is_used(const operand_list *operands, const struct mount *cover, enum operand_use use)
{
    each (operand, operands)
        if (operand->use == use && (use == USE_WRITE ? same(cover->dest, operand->path)
                                                     : path_within(cover->dest, operand->path)))
            return true;
    return false;
}

void hint_at_changes(const struct plan *plan, const string_list *argv, struct result *result)
{
    scoped_arena arena = {0};
    operand_list operands = operands_of(&arena, plan, argv);
    each (operand, &operands)
        each (mount, &plan->mounts)
            if (mount->kind == MOUNT_HIDE && operand->use != USE_STORE &&
                is_used(&(operand_list){.items = operand, .count = 1}, mount, operand->use)) {
                hint_at_cover(plan, mount, operand->use == USE_REMOVE, result);
                break;
            }
}

void hint_at_hidden_files(const struct plan *plan, int covers, struct result *result)
{
    scoped_arena arena = {0};
    LIST(const struct mount *) read = {0};
    operand_list operands =
        plan->hidden.count ? operands_of(&arena, plan, &plan->argv) : (operand_list){0};
    each (mount, &plan->mounts)
        if (mount->kind == MOUNT_HIDE &&
            ((covers >= 0 && was_read(&arena, covers, mount)) ||
             is_used(&operands, mount, USE_STORE)) &&
            (!is_toolchains_own(mount) || plan->spec->why))
            *list_push(&arena, &read) = mount;

    if (read.count > MOST_NAMED) {
        bool has_option = false;
        each (cover, &read)
            has_option |= (*cover)->origin.kind == ORIGIN_HUTCH;
        tell(plan,
             arena_printf(&arena, "%s and %zu more hidden files were read as empty",
                          as_typed(&arena, plan, read.items[0]->dest), read.count - 1),
             has_option ? "--secrets show" : NULL, result);
        return;
    }
    each (cover, &read)
        if (is_used(&operands, *cover, USE_REMOVE))
            hint_at_cover(plan, *cover, true, result);
        else
            tell_of_cover(plan, *cover, ", and was read as empty", "--ro", result);
}

void hint_at_cover(const struct plan *plan, const struct mount *cover, bool was_to_go,
                   struct result *result)
{
    /* --rw would make it a mount point, which cannot be removed either. */
    tell_of_cover(plan, cover, "", was_to_go ? NULL : "--rw", result);
}
