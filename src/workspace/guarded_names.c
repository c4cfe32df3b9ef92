/*
 * --guard NAME: whatever has that name, in any folder of the workspace, is read-only. No mount can
 * cover what is not there, so the same search follows the job, and what is new then is set aside.
 */
#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/folder.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/check.h"

enum { MAX_FOLDERS = 500000 };

/* Nobody works in these, and packages bring every kind of name. */
static const char skipped[] = ".git node_modules site-packages";

struct finding {
    const char *path;
    const struct rule *rule; /* NULL for a folder that could not be read */
    bool is_within;          /* a link somewhere below what has the name */
};

struct findings {
    LIST(struct finding) all;
    bool is_cut_short;
};

static const struct rule *rule_for(const struct spec *spec, const char *name)
{
    each (rule, &spec->guarded_names)
        if (strcasecmp(rule->text, name) == 0)
            return rule;
    return NULL;
}

/* A folder that the job has closed can still be entered, and so it must be searched. */
static bool reopen(struct check *check, const char *path)
{
    if (table_get(&check->plan->git->had_guarded_name, path) || !is_in_writable_mount(check, path))
        return false;
    scoped_fd dir = open_direct(AT_FDCWD, path, O_PATH, 0);
    return dir >= 0 && open_up(check->arena, dir);
}

/* `check` is NULL before the job. */
static struct findings search(struct arena *arena, const struct plan *plan, struct check *check)
{
    scoped_arena scratch = {0};
    struct findings findings = {0};
    LIST(struct finding) folders = {0};
    *list_push(&scratch, &folders) = (struct finding){plan->workspace};
    for (size_t i = 0; i < folders.count && !(findings.is_cut_short = i == MAX_FOLDERS); i++) {
        const struct finding above = folders.items[i];
        scoped_folder folder;
        bool is_open = folder_open(&folder, AT_FDCWD, above.path);
        if (!is_open && errno == EACCES && check && reopen(check, above.path))
            is_open = folder_open(&folder, AT_FDCWD, above.path);
        for (const struct dirent64 *entry; is_open && (entry = folder_next(&folder));) {
            const char *name = entry->d_name;
            const struct rule *rule = above.rule ?: rule_for(plan->spec, name);
            if (rule && (!above.rule || entry->d_type == DT_LNK))
                *list_push(arena, &findings.all) =
                    (struct finding){path_join(arena, above.path, name), rule, above.rule};
            if (entry->d_type == DT_DIR && !is_one_of(name, skipped))
                *list_push(&scratch, &folders) =
                    (struct finding){path_join(&scratch, above.path, name), rule};
        }
        if ((!is_open || folder.failed) && errno != ENOENT)
            *list_push(arena, &findings.all) = (struct finding){arena_strdup(arena, above.path)};
    }
    return findings;
}

bool guard_names(struct survey *survey)
{
    struct git_plan *git = survey->plan->git;
    const struct spec *spec = survey->plan->spec;
    each (rule, &spec->guarded_names)
        if (!*rule->text || strpbrk(rule->text, "/*?") || is_one_of(rule->text, ". .."))
            return fail(survey->planner->error, "%s: '%s' is not a plain name, such as .claude",
                        rule->origin.label, rule->text);
    if (!spec->guarded_names.count || !survey->plan->workspace)
        return true;

    struct findings findings = search(survey->arena, survey->plan, NULL);
    if (findings.is_cut_short)
        return fail(survey->planner->error,
                    "%s: the workspace has more than %d folders to search; name a part of it with "
                    "--workspace",
                    spec->guarded_names.items->origin.label, MAX_FOLDERS);
    each (found, &findings.all) {
        size_t watched = git->watches.count;
        table_add(survey->arena, &git->had_guarded_name, found->path);
        if (found->rule && !table_get(&survey->named, found->path))
            route_freeze(survey, "/", found->path, found->rule->origin.label);
        /* A link that leads nowhere must go on doing so. */
        for (; watched < git->watches.count; watched++)
            git->watches.items[watched].kind = WATCH_GUARDED;
    }
    each (rule, &spec->guarded_names) {
        bool is_found = false;
        for (size_t i = 0; rule->origin.may_be_list && i < findings.all.count; i++)
            is_found |= strcasecmp(path_name(findings.all.items[i].path), rule->text) == 0;
        if (!is_found)
            note_if_list(survey, rule->text, rule->origin);
    }
    return true;
}

void keep_from_host(struct check *check, const char *path, const char *origin)
{
    set_aside(check, path,
              arena_printf(check->arena, "a program outside would load it (%s)", origin));
}

void check_guarded_names(struct check *check)
{
    const struct plan *plan = check->plan;
    if (!plan->spec->guarded_names.count || !plan->workspace || is_drafted(check, plan->workspace))
        return;
    struct findings findings = search(check->arena, plan, check);
    each (found, &findings.all) {
        if (found->is_within || table_get(&plan->git->had_guarded_name, found->path) ||
            !is_in_writable_mount(check, found->path))
            continue;
        if (found->rule)
            keep_from_host(check, found->path, found->rule->origin.label);
        else
            result_note(check->result, "Cannot search %s for what --guard names.", found->path);
    }
    if (findings.is_cut_short)
        result_note(check->result,
                    "Only the first %d folders were searched for what --guard names.", MAX_FOLDERS);
}
