#include "sandbox/ids.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/channel.h"

bool ids_need_outside_help(const struct plan *plan)
{
    return !(plan->loosened.shared_namespaces & CLONE_NEWUSER) &&
           (plan->identity.host_uid != plan->caller.uid ||
            plan->identity.host_gid != plan->caller.gid);
}

/*
 * The caller's own id is mapped too, as "nobody", if it is another. No command can take it, but it
 * lets init pass through the caller's closed folders to the paths that it mounts.
 */
static bool write_map(int process, enum error_kind kind, unsigned inside, unsigned host,
                      unsigned caller, struct error *error)
{
    enum { NOBODY = 65534 };
    const char *file = kind == ERROR_UID_MAP ? "uid_map" : "gid_map";
    char map[80];
    int size = snprintf(map, sizeof map, "%u %u 1\n", inside, host);
    if (caller != host)
        snprintf(map + size, sizeof map - (size_t)size, "%u %u 1\n", NOBODY - (inside == NOBODY),
                 caller);
    return write_setting(process, file, map) || fail_as(error, kind, "write %s", file);
}

static bool write_maps(int process, const struct plan *plan, struct error *error)
{
    const struct identity *id = &plan->identity;
    return write_map(process, ERROR_UID_MAP, id->uid, id->host_uid, plan->caller.uid, error) &&
           write_map(process, ERROR_GID_MAP, id->gid, id->host_gid, plan->caller.gid, error);
}

bool map_ids_from_outside(const struct plan *plan, pid_t init, int channel, struct error *error)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", init);
    scoped_fd process = open(path, O_PATH | O_CLOEXEC);
    if (process < 0)
        return fail_errno(error, "open %s", path);
    return write_maps(process, plan, error) &&
           (send_request(channel, (struct request){REQUEST_RELEASE}, -1) ||
            fail_errno(error, "reach the sandbox"));
}

static bool become_owner(const struct identity *id, int channel, struct error *error)
{
    struct request mapped;
    /* Changing ids makes a process undumpable, which init is not ready for. */
    if (!receive_request(channel, &mapped, NULL) || setgroups(0, NULL) < 0 ||
        setresgid(id->gid, id->gid, id->gid) < 0 || setresuid(id->uid, id->uid, id->uid) < 0 ||
        prctl(PR_SET_DUMPABLE, 1) < 0)
        return fail_errno(error, "become the workspace's owner");
    return true;
}

bool map_ids(const struct plan *plan, int channel, struct error *error)
{
    if (plan->loosened.shared_namespaces & CLONE_NEWUSER)
        return true;
    if (ids_need_outside_help(plan))
        return become_owner(&plan->identity, channel, error);

    scoped_fd self = open("/proc/self", O_PATH | O_CLOEXEC);
    if (self < 0)
        return fail_errno(error, "open /proc/self");
    if (!write_setting(self, "setgroups", "deny"))
        return fail_as(error, ERROR_UID_MAP, "write setgroups for the uid_map");
    return write_maps(self, plan, error);
}
