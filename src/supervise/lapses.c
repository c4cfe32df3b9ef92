/*
 * inotify would tell of every such change, but closing its descriptor takes longer than several
 * runs. The table of mounts tells for nothing when a guarded file is overwritten or removed. One
 * that is only renamed takes its mount along, so the guards are looked at now and then as well.
 */
#include "supervise/lapses.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/minmax.h"
#include "base/path.h"
#include "base/text.h"
#include "spec/units.h"
#include "supervise/box.h"

/* A run that ends before the first look has paid nothing. */
static const int64_t first_look = 50 * MILLISECOND, longest_pause = 250 * MILLISECOND;

/* However many guards there are, looking takes at most one part of the time in this many. */
enum { LOOKING_SHARE = 100 };

enum { MOST_NAMED = 8 };

struct lapse {
    const char *path, *exposure;
    unsigned count;
    int64_t longest;
};

void lapses_begin(struct lapses *lapses)
{
    if (lapses->next_look)
        return;
    lapses->last_look = clock_now();
    lapses->next_look = lapses->last_look + first_look;
}

void lapses_watch(struct lapses *lapses, struct loop *loop)
{
    if (!lapses->next_look)
        return;
    loop_wake_at(loop, lapses->next_look);
    if (lapses->is_open)
        loop_watch(loop, &lapses->mounts, lapses->mounts.fd, POLLPRI);
}

static void add_lapse(struct lapses *lapses, const struct mount *guard, int64_t length)
{
    each (known, &lapses->all) {
        if (same(known->path, guard->dest)) {
            known->count++;
            known->longest = MAX(known->longest, length);
            return;
        }
    }
    bool hides = guard->kind != MOUNT_FREEZE && guard->kind != MOUNT_BIND;
    lapses->has_more = lapses->all.count == MOST_NAMED;
    if (!lapses->has_more)
        *list_push(&lapses->arena, &lapses->all) = (struct lapse){
            arena_strdup(&lapses->arena, guard->dest), hides ? "readable" : "writable", 1, length};
}

/* In a draft a guard lies on the draft's file, which the host does not replace. */
static bool can_lapse(const struct plan *plan, const struct mount *mount)
{
    return !(plan->spec->draft || plan->spec->discard) ||
           !path_within(mount->dest, plan->workspace_dest);
}

void lapses_mended(struct box *box, const struct error *error)
{
    struct lapses *lapses = &box->lapses;
    const struct gaps *gaps = &box->guards.gaps;
    lapses->is_mending = false;
    for (const struct gap *gap = gaps->items; gap < gaps->items + gaps->count; gap++)
        if (can_lapse(box->newest, gap->guard))
            add_lapse(lapses, gap->guard,
                      clock_now() - MAX(lapses->look_before, lapses->last_look - gap->age));
    if (error && box->state == BOX_STANDING) {
        lapses->has_failed = true;
        box_lose(box, arena_printf(box->arena, "a guard could not be put back (%s)", error->text));
    }
}

static void look(struct box *box)
{
    struct lapses *lapses = &box->lapses;
    const struct plan *plan = box->newest;
    int64_t began = clock_now(), age;
    bool has_lapsed = false;
    each (mount, &plan->mounts)
        has_lapsed =
            has_lapsed || (can_lapse(plan, mount) && guard_has_lapsed(&box->sandbox, mount, &age));
    lapses->look_before = lapses->last_look;
    lapses->last_look = began;
    lapses->next_look = began + MAX(longest_pause, (clock_now() - began) * LOOKING_SHARE);
    lapses->has_looked = true;

    struct error error;
    if (has_lapsed && !guards_renew(&box->guards, &box->sandbox, plan, &error))
        lapses_mended(box, &error);
    lapses->is_mending = box->guards.helper.pid;
}

void lapses_serve(struct box *box)
{
    struct lapses *lapses = &box->lapses;
    bool has_changed = loop_take(&lapses->mounts);
    if (!lapses->next_look || (!has_changed && clock_now() < lapses->next_look))
        return;
    if (!lapses->is_open) {
        lapses->is_open = true;
        lapses->mounts.fd = openat(box->sandbox.proc, "1/mountinfo", O_RDONLY | O_CLOEXEC);
        if (box->sandbox.mount_namespace < 0) {
            sandbox_ask(&box->sandbox, (struct request){REQUEST_NAMESPACE}, -1);
            lapses->next_look = clock_now() + longest_pause; /* or at the answer */
            return;
        }
    }
    look(box);
    /* A file that has been removed is often about to be made anew. */
    if (has_changed)
        lapses->next_look = MIN(lapses->next_look, clock_now() + 10 * MILLISECOND);
}

void lapses_look(struct box *box)
{
    if (box->lapses.next_look && box->lapses.has_looked && box->state == BOX_STANDING &&
        !box->guards.helper.pid)
        look(box);
}

void lapses_report(struct lapses *lapses, struct result *result)
{
    each (lapse, &lapses->all) {
        struct arena *arena = &lapses->arena;
        result_note(
            result, "%s was replaced from outside%s, which left it %s inside for up to %s.",
            lapse->path, lapse->count > 1 ? arena_printf(arena, " %u times", lapse->count) : "",
            lapse->exposure, format_time(arena, (uint64_t)(lapse->longest / MILLISECOND + 1)));
    }
    if (lapses->has_more)
        result_note(result, "More guarded files than these were replaced from outside.");
    arena_free(&lapses->arena);
    lapses->all = (__typeof__(lapses->all)){0};
    lapses->has_more = false;
}

void lapses_close(struct lapses *lapses)
{
    if (lapses->is_open)
        fd_close(&lapses->mounts.fd);
    arena_free(&lapses->arena);
    *lapses = (struct lapses){0};
}
