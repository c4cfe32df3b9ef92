#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "plan/credentials.h"
#include "plan/workspace.h"
#include "report/hints/hints.h"
#include "report/why/why.h"
#include "workspace/secrets/names.h"

enum {
    MAX_FLAGS = 8,
    SIBLINGS = 3,     /* this many in one folder become the folder */
    SCAN_DEPTH = 3,   /* how far down a folder is searched for secrets, */
    SCAN_NAMES = 5000 /* and through how many names */
};

struct advice {
    const struct plan *plan;
    struct arena *arena;
    struct secret_names secret_names;
    string_list private_places; /* where the caller's credentials really are */
    struct table too_wide;      /* folders already found to be too wide */
    struct table counts[2];     /* for reads and writes: the flags last counted in each folder */
    LIST(struct refusal) flags;
};

/* More names count here than are hidden, because a wrong guess costs only a suggestion. */
static bool has_secret_name(const struct advice *advice, const char *path)
{
    static const char *const folders[] = {"*/secrets", "*/.secrets", "*/credentials"};
    static const char *const files[] = {
        "*.key",      "*key.pem",  "*.p12",         "*.pfx", "*.jks",       "*.kdbx",
        "token.json", "auth.json", "credentials.*", "token", "*[-_.]token", "*[-_.]key",
    };
    for (size_t i = 0; i < COUNT(folders); i++)
        if (fnmatch(folders[i], path, FNM_LEADING_DIR | FNM_CASEFOLD) == 0)
            return true;
    bool matches = is_secret_path(&advice->secret_names, path);
    for (size_t i = 0; i < COUNT(files); i++)
        matches |= fnmatch(files[i], path_name(path), FNM_CASEFOLD) == 0;
    struct stat status;
    return matches && !(lstat(path, &status) == 0 && S_ISDIR(status.st_mode));
}

static bool is_secret(const struct advice *advice, const char *path)
{
    const struct plan *plan = advice->plan;
    each (place, &advice->private_places)
        if (path_within(path, *place))
            return true;
    each (rule, &plan->spec->paths)
        if (rule->access == ACCESS_HIDE &&
            fnmatch(rule->path, strchr(rule->path, '/') ? path : path_name(path),
                    FNM_LEADING_DIR) == 0)
            return true;
    return has_secret_name(advice, path) || is_credential(advice->arena, &plan->caller, path);
}

static bool contains_secret(const struct advice *advice, const char *folder, int depth,
                            size_t *budget)
{
    string_list names = {0};
    if (!list_directory(advice->arena, AT_FDCWD, folder, &names))
        return false;
    each (name, &names)
        if (*budget && (--*budget, is_secret(advice, path_join(advice->arena, folder, *name))))
            return true;
    each (name, &names) {
        struct stat status;
        const char *path = path_join(advice->arena, folder, *name);
        if (depth > 1 && *budget && lstat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
            contains_secret(advice, path, depth - 1, budget))
            return true;
    }
    return false;
}

/* The home, /tmp, /etc, the folder of all projects: no command needs the whole of one. */
static bool is_too_wide(const struct advice *advice, const char *folder)
{
    const struct plan *plan = advice->plan;
    each (place, &advice->private_places)
        if (path_within(*place, folder))
            return true;
    each (mount, &plan->mounts)
        if (mount->kind == MOUNT_TMPFS && path_within(mount->dest, folder))
            return true;
    return (plan->workspace && path_within(plan->workspace, folder) &&
            !same(plan->workspace, folder)) ||
           exposes_credential(advice->arena, &plan->caller, folder);
}

/* `shown` says that its contents are no secret, as when it can be read inside already. */
static bool may_open(struct advice *advice, const char *folder, bool shown)
{
    if (table_get(&advice->too_wide, folder))
        return false;
    size_t budget = SCAN_NAMES;
    const char *real = real_path(advice->arena, folder);
    if (real && !is_too_wide(advice, folder) && !is_too_wide(advice, real) &&
        !is_secret(advice, real) && (shown || !contains_secret(advice, real, SCAN_DEPTH, &budget)))
        return true;
    table_add(advice->arena, &advice->too_wide, arena_strdup(advice->arena, folder));
    return false;
}

/* Whether it is a --ro or --rw with no separate destination. Only those are merged. */
static bool names_own_place(const struct refusal *flag)
{
    return !flag->remedy && same(flag->path, flag->source);
}

static bool covers(const struct refusal *left, const struct refusal *right)
{
    if (left->remedy || right->remedy)
        return left->remedy && right->remedy && same(left->remedy, right->remedy) &&
               (*left->remedy || path_within(right->path, left->path));
    return path_within(right->path, left->path) && (left->write || !right->write);
}

static void add_flag(struct advice *advice, struct refusal flag)
{
    each (known, &advice->flags)
        if (covers(known, &flag)) {
            known->count += flag.count;
            return;
        }
    size_t kept = 0;
    each (known, &advice->flags)
        if (covers(&flag, known))
            flag.count += known->count;
        else
            advice->flags.items[kept++] = *known;
    advice->flags.count = kept;
    *list_push(advice->arena, &advice->flags) = flag;
}

static struct refusal widened(struct refusal flag, const char *folder)
{
    flag.path = flag.source = folder;
    flag.folder = true;
    return flag;
}

/* A program is of little use without its environment, or one in PREFIX/bin without PREFIX/lib. */
static struct refusal with_prefix(struct advice *advice, struct refusal flag)
{
    if (!names_own_place(&flag) || flag.write)
        return flag;
    /* Its packages are public, although many a file in them is named like a key. */
    const char *environment = environment_of(advice->arena, flag.path);
    if (environment && may_open(advice, environment, true))
        return widened(flag, environment);
    const char *bin = path_parent(advice->arena, flag.path);
    const char *prefix = path_parent(advice->arena, bin);
    return same(path_name(bin), "bin") &&
                   access(path_join(advice->arena, prefix, "lib"), F_OK) == 0 &&
                   may_open(advice, prefix, false)
               ? widened(flag, prefix)
               : flag;
}

static void add_refusal(struct advice *advice, const struct refusal *refusal)
{
    const char *real = real_path(advice->arena, refusal->source);
    struct refusal flag = *refusal;
    if (refusal->undone || !real)
        return;
    if (!refusal->remedy || !*refusal->remedy) {
        if (is_secret(advice, refusal->source) || is_secret(advice, real))
            return;
        if (!refusal->remedy && refusal->folder &&
            !may_open(advice, refusal->source,
                      refusal->read_only || environment_of(advice->arena, refusal->source)))
            flag.remedy = "";
    }
    /* Any search for a file looks into wide folders, so only a write to one is reported. */
    if (refusal->write || !flag.remedy)
        add_flag(advice, with_prefix(advice, flag));
}

/* Merging never adds to a folder's flags, so one that had too few need not be counted again. */
static bool holds_at_least(struct advice *advice, const char *folder, bool write, size_t least)
{
    size_t *count = table_get(&advice->counts[write], folder);
    if (count && *count < least)
        return false;
    if (!count) {
        count = arena_alloc(advice->arena, sizeof *count);
        table_put(advice->arena, &advice->counts[write], arena_strdup(advice->arena, folder),
                  count);
    }
    *count = 0;
    each (flag, &advice->flags)
        *count += names_own_place(flag) && flag->write == write && path_within(flag->path, folder);
    return *count >= least;
}

/* Replaces at least `least` flags with one for the deepest folder that holds them. */
static bool merge(struct advice *advice, size_t least, size_t levels)
{
    scoped_arena scratch = {0};
    struct refusal best = {0};
    size_t best_depth = 0;
    each (flag, &advice->flags) {
        const char *folder = flag->path;
        for (size_t level = 0; names_own_place(flag) && level < levels; level++) {
            folder = path_parent(&scratch, folder);
            if (path_depth(folder) <= best_depth || table_get(&advice->too_wide, folder))
                break;
            if (holds_at_least(advice, folder, flag->write, least) &&
                may_open(advice, folder, false)) {
                best = widened(*flag, arena_strdup(advice->arena, folder));
                best_depth = path_depth(folder);
            }
        }
    }
    best.count = 0;
    if (best_depth)
        add_flag(advice, best);
    return best_depth;
}

static const char *describe(struct arena *arena, const struct refusal *flag)
{
    const char *state = flag->read_only ? "read-only" : "hidden";
    if (flag->count == 1)
        return arena_printf(arena, "%s is %s", flag->example, state);
    return arena_printf(arena, "%s and %zu more are %s", flag->example, flag->count - 1, state);
}

static const char *spell(struct arena *arena, const struct refusal *refusal)
{
    if (refusal->remedy)
        return *refusal->remedy ? refusal->remedy : NULL;
    /* No flag can name such a path: its end would be read as a destination. */
    if (strstr(refusal->path, ":/") || strstr(refusal->path, ":~"))
        return NULL;
    const char *value = same(refusal->source, refusal->path)
                            ? refusal->path
                            : arena_printf(arena, "%s:%s", refusal->source, refusal->path);
    return arena_printf(arena, "--%s %s", refusal->write ? "rw" : "ro", text_quote(arena, value));
}

static void tell(const struct advice *advice, const struct refusal *flag, struct result *result)
{
    const struct plan *plan = advice->plan;
    const char *option = spell(advice->arena, flag);
    if (option && same(option, "--git rw") && plan->git->outside &&
        (plan->spec->draft || plan->spec->discard)) {
        option = NULL;
        result_note(result,
                    "Git's data lies outside the workspace, where a draft cannot catch the writes. "
                    "%s.",
                    plan->spec->draft ? "Commit after `hutch draft apply`"
                                      : "To change it, use --git rw in place of --discard");
    }
    result_block(result, WALL_PATH, describe(advice->arena, flag), option);
}

/* hutch's own state and policy count too: a flag for them would open every later run. */
static string_list find_private_places(const struct plan *plan, struct arena *arena)
{
    string_list places = credential_places(arena, &plan->caller), real = {0};
    *list_push(arena, &places) = plan->caller.state_dir;
    *list_push(arena, &places) = plan->caller.config_dir;
    each (hidden, &plan->hidden)
        *list_push(arena, &real) = *hidden;
    each (place, &places)
        if ((*place = real_path(arena, *place)))
            *list_push(arena, &real) = *place;
    return real;
}

void why_report(struct why *why, struct result *result)
{
    const struct plan *plan = why->plan;
    each (path, &why->special_files)
        hint_at_special_file(plan, *path, result);
    each (met, &why->covers)
        hint_at_cover(plan, met->mount, met->was_to_go, result);
    why->special_files.count = why->covers.count = 0;
    if (why->met_git_config)
        result_note(result, "Git's configuration stays read-only, because the host runs what it "
                            "names. Change it outside, or use `git -c NAME=VALUE`.");
    why->met_git_config = false;
    if (!why->refusals.count)
        return;
    scoped_arena arena = {0};
    struct advice advice = {
        .plan = plan, .arena = &arena, .private_places = find_private_places(plan, &arena)};
    secret_names_load(&advice.secret_names, &arena);
    each (refusal, &why->refusals)
        add_refusal(&advice, refusal);
    while (merge(&advice, SIBLINGS, 1) ||
           (advice.flags.count > MAX_FLAGS && merge(&advice, 2, SIZE_MAX)))
        continue;

    /* What was refused last is the likeliest reason for a failure. */
    size_t first = advice.flags.count > MAX_FLAGS ? advice.flags.count - MAX_FLAGS : 0;
    for (size_t i = first; i < advice.flags.count; i++)
        tell(&advice, &advice.flags.items[i], result);
    if (first)
        result_note(result, "--why left out %zu more paths that were refused earlier.", first);
    if (why->overflowed)
        result_note(result, "--why looked at the first %d refused paths only.", MAX_REFUSALS);
    why->refusals.count = 0;
    why->overflowed = false;
}
