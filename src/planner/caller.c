/* Who is calling, and who they are inside. */
#include <errno.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "planner/steps.h"
#include "spec/links.h"
#include "spec/places.h"

/* The name goes into /etc/passwd, so it must not be able to add a field or a line. */
static const char *user_name(struct arena *arena, char *const *env)
{
    const char *name = env_get(env, "USER");
    if (!name || !*name)
        name = env_get(env, "LOGNAME");
    bool usable = name && *name && strlen(name) < 256 && !strpbrk(name, ":/,\n") && *name != '.';
    return usable ? arena_strdup(arena, name) : "user";
}

bool plan_caller(struct planner *planner)
{
    struct arena *arena = planner->arena;
    struct caller *caller = &planner->plan->caller;
    const struct context *context = planner->plan->context;
    errno = ENOENT;
    if (!context->cwd)
        return fail_errno(planner->error, "find the current directory");

    *caller = (struct caller){
        .uid = geteuid(),
        .gid = getegid(),
        .name = user_name(arena, context->env),
        .cwd = context->cwd,
        .named_home = place_home(arena, context->env),
        .named_cwd = cwd_as_named(context->env, context->cwd),
        .env = context->env,
    };
    caller->home = resolve_loosely(planner, caller->named_home, NULL);
    caller->config_dir = resolve_loosely(planner, place_config(arena, caller->env), NULL);
    caller->state_dir = resolve_loosely(planner, place_state(arena, caller->env), NULL);
    caller->images_dir = planner->spec->image_name || env_get(caller->env, "HUTCH_IMAGE_STORE")
                             ? resolve_loosely(planner, place_images(arena, caller->env), NULL)
                             : path_join(arena, caller->state_dir, "images");
    return true;
}

/* `chown user folder` leaves root's group on it, which the owner must not be handed. */
static gid_t group_of(struct arena *arena, uid_t uid)
{
    enum { NOGROUP = 65534 };
    uint64_t gid;
    return text_to_number(passwd_field(arena, uid, PASSWD_GID), UINT32_MAX, &gid) ? (gid_t)gid
                                                                                  : NOGROUP;
}

bool plan_identity(struct planner *planner)
{
    enum { STAND_IN_FOR_ROOT = 1000 };
    struct plan *plan = planner->plan;
    struct identity *id = &plan->identity;
    id->host_uid = plan->caller.uid;
    id->host_gid = plan->caller.gid;

    /* Root has no capabilities inside, so in another user's workspace it works as that user. */
    if (plan->caller.uid == 0 && plan->workspace) {
        struct stat workspace;
        if (stat(plan->workspace, &workspace) < 0)
            return fail_errno(planner->error, "look at %s", plan->workspace);
        if (workspace.st_uid != 0) {
            id->host_uid = workspace.st_uid;
            id->host_gid =
                workspace.st_gid ? workspace.st_gid : group_of(planner->arena, workspace.st_uid);
        }
    }

    uid_t asked = (uid_t)planner->spec->user;
    id->uid = asked ? asked : id->host_uid ? id->host_uid : STAND_IN_FOR_ROOT;
    id->gid = asked ? asked : id->host_gid ? id->host_gid : STAND_IN_FOR_ROOT;
    if (planner->spec->pretends_root)
        id->uid = id->gid = 0;
    plan->hostname = "hutch";
    plan->second_loopback_address = true;
    return true;
}

const char *user_inside(const struct plan *plan)
{
    if (plan->spec->pretends_root)
        return "root";
    return same(plan->caller.name, "root") ? "user" : plan->caller.name;
}
