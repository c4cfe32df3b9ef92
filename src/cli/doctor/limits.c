/* The limits, each tried by going over it, and how to get a cgroup where there is none. */
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "cli/doctor/doctor.h"
#include "limits/cgroup1/place.h"
#include "limits/limits.h"

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static bool is_mounted_writable(const char *path)
{
    struct statvfs mount;
    return statvfs(path, &mount) == 0 && !(mount.f_flag & ST_RDONLY);
}

static bool is_cgroup(enum mechanism mechanism)
{
    return mechanism == BY_CGROUP2 || mechanism == BY_CGROUP1;
}

/* Root makes a cgroup below the caller's own, hands it over, and moves the caller's shell in. */
static const char *cgroup1_fix(struct arena *arena, enum limit limit)
{
    struct cgroup1_place places[LIMIT_COUNT], *place = &places[limit];
    struct error ignored;
    cgroup1_locate(arena, places);
    if (cgroup1_find(arena, place, &ignored) || !place->dir || !is_mounted_writable(place->dir))
        return NULL;
    const char *dir =
        text_quote(arena, path_join(arena, place->dir, arena_printf(arena, "user-%u", geteuid())));
    return arena_printf(arena, "sudo install -d -o %u %s && echo $$ | sudo tee %s/cgroup.procs",
                        geteuid(), dir, dir);
}

static const char *cgroup2_fix(struct arena *arena)
{
    uid_t uid = geteuid();
    if (!is_mounted_writable("/sys/fs/cgroup"))
        return NULL;
    if (!exists("/run/systemd/system"))
        return arena_printf(
            arena,
            "sudo sh -c 'cd /sys/fs/cgroup && mkdir -p user-%u && chown -R %u user-%u && "
            "echo $0 > user-%u/cgroup.procs && echo +memory +pids +cpu > cgroup.subtree_control' "
            "$$",
            uid, uid, uid, uid);
    if (uid == 0)
        return NULL;
    if (!exists(arena_printf(arena, "/sys/fs/cgroup/user.slice/user-%u.slice/user@%u.service", uid,
                             uid)))
        return arena_printf(arena, "sudo loginctl enable-linger %u", uid);
    return arena_printf(
        arena,
        "printf '[Service]\\nDelegate=cpu memory pids\\n' | sudo install -D -m 644 /dev/stdin "
        "/etc/systemd/system/user@.service.d/delegate.conf && sudo systemctl daemon-reload && "
        "sudo systemctl restart user@%u.service",
        uid);
}

/* In a container whose cgroups are read-only, only whoever starts it can set a hard limit. */
static const char *cgroup_fix(struct arena *arena, enum limit limit)
{
    static const char *const docker_flags[] = {"--memory 4g", "--pids-limit 4096", "--cpus 2"};

    const char *fix = exists("/sys/fs/cgroup/cgroup.controllers") ? cgroup2_fix(arena)
                                                                  : cgroup1_fix(arena, limit);
    if (!fix && (exists("/.dockerenv") || exists("/run/.containerenv")))
        return arena_printf(arena, "docker run %s ...", docker_flags[limit]);
    return fix;
}

/* Says why a limit has no cgroup, what is lost by that, and how to get one. */
static void mark_weaker(struct doctor *doctor, struct check *check, enum limit limit,
                        const char *loss)
{
    struct error cause;
    check->state = WEAKER;
    if (limits_try_cgroup(limit, &cause)) {
        check->detail = arena_printf(doctor->arena, "%s, as a profile asks", loss);
        check->fix = "hutch run --limits-by auto ...";
    } else {
        check->detail =
            arena_printf(doctor->arena, "%s, for want of a cgroup: %s", loss, cause.text);
        check->fix = cgroup_fix(doctor->arena, limit);
    }
}

/* Adds to the check the mechanism that stopped the probe, and returns that or BY_NOTHING. */
static enum mechanism name_mechanism(struct doctor *doctor, struct check *check, enum limit limit)
{
    enum mechanism by = check->state == HOLDS ? check->result.limits_by[limit] : BY_NOTHING;
    if (by != BY_NOTHING)
        check->detail = arena_printf(doctor->arena, "%s (%s)", check->detail, mechanism_name(by));
    return by;
}

static void try_memory(struct doctor *doctor)
{
    struct attempt attempt = {"memory", .option = "--memory=32M", .stops_as = STATUS_OUT_OF_MEMORY};
    struct check *check =
        doctor_try(doctor, "memory", attempt, "a command that takes too much is killed");
    if (name_mechanism(doctor, check, LIMIT_MEMORY) == BY_WATCH)
        mark_weaker(doctor, check, LIMIT_MEMORY, "memory is sampled (watch) and can overshoot");
}

static void try_pids(struct doctor *doctor)
{
    struct attempt attempt = {"fork", .option = "--pids=8", .stops_as = STATUS_SIGNALED};
    struct check *check = doctor_try(doctor, "pids", attempt, "forks stop at the limit");
    if (name_mechanism(doctor, check, LIMIT_PIDS) && check->result.status == STATUS_SIGNALED)
        mark_weaker(doctor, check, LIMIT_PIDS,
                    "root's processes are sampled (watch) and can overshoot");
}

static void try_cpus(struct doctor *doctor)
{
    struct result result = doctor_run(doctor, &(struct attempt){"start", .option = "--cpus=1"});
    struct attempt share = {"spin", .option = "--cpus=0.05"};
    struct attempt mask = {"cpus", .option = "--cpus=1"};
    struct check *check =
        doctor_try(doctor, "cpus", is_cgroup(result.limits_by[LIMIT_CPUS]) ? share : mask,
                   "a command gets no more than its share");
    if (name_mechanism(doctor, check, LIMIT_CPUS) == BY_AFFINITY)
        mark_weaker(doctor, check, LIMIT_CPUS, "a share is rounded up to whole cores (affinity)");
}

void doctor_try_limits(struct doctor *doctor)
{
    try_memory(doctor);
    try_pids(doctor);
    try_cpus(doctor);

    struct attempt attempt = {"ignore-signals", .option = "--timeout=100ms",
                              .stops_as = STATUS_TIMEOUT};
    doctor_try(doctor, "deadline", attempt, "a command that ignores signals ends on time");
}
