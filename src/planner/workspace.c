/* Which folder the command may change. */
#include <errno.h>

#include "base/path.h"
#include "base/text.h"
#include "plan/credentials.h"
#include "planner/steps.h"
#include "spec/links.h"

static bool is_system_folder(const char *path)
{
    static const char folders[] =
        "/bin/ /boot/ /dev /etc/ /home /lib/ /lib64/ /media /mnt /opt /proc/ /root /run /run/user "
        "/sbin/ /sys/ /usr /usr/bin/ /usr/include/ /usr/lib/ /usr/lib64/ /usr/libexec/ /usr/local "
        "/usr/local/bin/ /usr/local/etc/ /usr/local/lib/ /usr/local/sbin/ /usr/local/share "
        "/usr/sbin/ /usr/share /var /var/cache /var/lib /var/log /var/spool";
    return path_matches(path, folders);
}

/* Why a folder is never taken as the workspace unless it is named, or NULL. */
static const char *objection(const struct planner *planner, const char *path)
{
    const struct caller *caller = &planner->plan->caller;
    const char *in_home = path_below(path, caller->home);
    if (same(path, caller->home))
        return "is your home";
    if (path_within(caller->home, path))
        return "holds your home";
    if (is_system_folder(path))
        return "is a system folder";
    if (is_credential(planner->arena, caller, path) ||
        (in_home && path_matches(in_home, ".config .local .local/share")))
        return "holds credentials";
    if (path_within(path, caller->config_dir))
        return "holds hutch's own profiles";
    return NULL;
}

/* Anyone could put a .git in a folder that is open to all, such as /tmp. */
static bool is_shared(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_mode & S_ISVTX;
}

__attribute__((nonnull)) static const char *find_git_top(const struct planner *planner,
                                                         const char *start)
{
    const char *home = planner->plan->caller.home;
    for (const char *at = start; at[1] && (at == start || !path_within(home, at));
         at = path_parent(planner->arena, at)) {
        struct stat status;
        if (lstat(path_join(planner->arena, at, ".git"), &status) == 0)
            return at == start || (!objection(planner, at) && !is_shared(at)) ? at : NULL;
    }
    return NULL;
}

/*
 * `cd web` follows whatever link has taken that folder's place, and only $PWD still tells of it.
 * One that lies in the workspace to which it leads has changed nothing but the starting place. A
 * link in a repository may have come with the clone, so it is doubted even if no run has been
 * there.
 */
static const char *find_planted_cwd(struct planner *planner, const char *workspace)
{
    struct arena *arena = planner->arena;
    const struct caller *caller = &planner->plan->caller;
    string_list links = {0};
    if (caller->named_cwd != caller->cwd)
        resolve_loosely(planner, caller->named_cwd, &links);
    each (link, &links) {
        const char *top = find_git_top(planner, path_parent(arena, *link));
        if ((top && !objection(planner, top) && link_leaves(arena, *link, top)) ||
            (!path_within(*link, workspace) && written_folder_of(arena, caller->state_dir, *link)))
            return *link;
    }
    return NULL;
}

static bool take_named(struct planner *planner, const struct path_rule *rule)
{
    struct stat status;
    const char *path = resolve_strictly(planner, rule->path, &status, NULL);
    if (!path)
        return fail_within(planner->error, "%s", rule->origin.label);
    if (!S_ISDIR(status.st_mode))
        return fail(planner->error, "%s: %s is not a folder", rule->origin.label, path);
    if (same(path, "/") || (rule->dest && same(rule->dest, "/")))
        return fail(planner->error, "%s: / cannot be the workspace", rule->origin.label);

    planner->plan->workspace = path;
    planner->git_top = find_git_top(planner, path);
    /* What lies above a folder of an image is not that folder's repository, but the host's. */
    if ((planner->spec->image_workspace || plan_is_in_stored_image(planner->plan, path)) &&
        planner->git_top != path)
        planner->git_top = NULL;
    taint(planner, path);
    return true;
}

bool plan_workspace(struct planner *planner)
{
    struct plan *plan = planner->plan;
    const struct path_rule *rule = &planner->spec->workspace;
    const char *top = find_git_top(planner, plan->caller.cwd);
    const char *usual = top ? top : plan->caller.cwd;
    const char *why_not = objection(planner, usual);

    planner->planted_cwd = find_planted_cwd(planner, usual);

    /* Earlier runs may have had it as their workspace, even if this one does not. */
    if (!why_not)
        taint(planner, usual);

    /* open_output_file goes on to the rules even if this step fails. */
    plan->workspace_dest = "/workspace";
    if (planner->spec->no_workspace)
        return true;
    if (rule->path && !take_named(planner, rule))
        return false;
    if (!rule->path && why_not)
        return fail(planner->error,
                    "%s %s, so it is not taken as the workspace; go to a project, or pass "
                    "--workspace DIR or --workspace none",
                    usual, why_not);
    if (!rule->path && planner->planted_cwd)
        return fail(planner->error,
                    "you came to %s through %s, a symbolic link in a place where a sandbox could "
                    "have put it; if you trust it, run `cd -P .` or pass --workspace %s",
                    plan->caller.cwd, planner->planted_cwd, text_quote(planner->arena, usual));
    if (!rule->path) {
        plan->workspace = usual;
        planner->git_top = top;
    }
    if (path_within(plan->workspace, plan->caller.state_dir) &&
        !plan_is_in_stored_image(plan, plan->workspace))
        return fail(planner->error, "%s lies in hutch's own state; pass another --workspace",
                    plan->workspace);
    plan->workspace_dest = rule->dest ? rule->dest : plan->workspace;
    return true;
}
