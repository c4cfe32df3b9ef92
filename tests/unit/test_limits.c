#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "limits/cgroup1/place.h"
#include "limits/leaf.h"
#include "limits/watch/affinity.h"
#include "limits/watch/sampler.h"
#include "spec/units.h"

/* Last, because it defines a macro named `fail`. */
#include <cmocka.h>

static void finds_a_controller_among_memberships(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    const char *text = "9:cpuset:/a\n4:cpu,cpuacct:/b:c\n3:memory:/../x\n0::/d\n2:pids:/cut";

    struct cgroup1_place place = cgroup1_membership(&arena, text, "cpu");
    assert_int_equal(place.hierarchy, 4);
    assert_string_equal(place.cgroup, "/b:c");
    assert_null(cgroup1_membership(&arena, text, "memory").cgroup);
    assert_null(cgroup1_membership(&arena, text, "pids").cgroup);
    assert_null(cgroup1_membership(&arena, "", "pids").cgroup);
}

static void finds_a_cgroup_below_a_partial_mount(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    const char *mounts = "1 0 0:1 / /sys/fs/cgroup rw - tmpfs tmpfs rw,memory\n"
                         "2 1 0:2 /docker/a /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
                         "3 1 0:3 /docker/a /cg/memory rw master:7 - cgroup cgroup rw,memory\n";

    assert_string_equal(cgroup1_mounted_at(&arena, mounts, "memory", "/docker/a/job"),
                        "/cg/memory/job");
    assert_null(cgroup1_mounted_at(&arena, mounts, "memory", "/docker/ab"));
    assert_null(cgroup1_mounted_at(&arena, mounts, "cpu", "/docker/a"));
}

static unsigned narrowed(unsigned allowed, uint64_t count, uint64_t first)
{
    enum { OFFSET = 2000 }; /* beyond what one cpu_set_t holds */
    struct affinity affinity = {0};
    for (unsigned cpu = 0; cpu < 16; cpu++)
        if (allowed & 1U << cpu)
            CPU_SET_S(OFFSET + cpu, sizeof affinity.mask, affinity.mask);
    affinity_narrow(&affinity, count, first);

    unsigned kept = 0;
    for (unsigned cpu = 0; cpu < 16; cpu++)
        if (CPU_ISSET_S(OFFSET + cpu, sizeof affinity.mask, affinity.mask))
            kept |= 1U << cpu;
    return kept;
}

static void affinity_stays_within_the_callers_cpus(void **state)
{
    (void)state;
    assert_int_equal(narrowed(0x5a, 1, 0), 0x02);
    assert_int_equal(narrowed(0x5a, 2, 1), 0x18);
    assert_int_equal(narrowed(0x5a, 2, 7), 0x42);
    assert_int_equal(narrowed(0x5a, 9, 3), 0x5a);
}

static void sampling_quickens_near_the_limit(void **state)
{
    (void)state;
    struct sampler sampler = {.limit = 4 * GIB};
    assert_int_equal(sampler_pause(&sampler, SECOND / 4), SECOND / 4);
    sampler.used = 4 * GIB - 40 * MIB;
    assert_int_equal(sampler_pause(&sampler, SECOND / 4), 10 * MILLISECOND);
    sampler.used = 5 * GIB;
    assert_in_range(sampler_pause(&sampler, SECOND / 4), MILLISECOND, 5 * MILLISECOND);
}

static void costly_samples_far_from_the_limit_are_rare(void **state)
{
    (void)state;
    struct sampler sampler = {.limit = 256 * MIB, .used = 10 * MIB, .cost = 3 * MILLISECOND};
    assert_true(sampler_pause(&sampler, SECOND / 4) > 100 * sampler.cost);
}

/* Leaves are locked and swept in the same way in any directory. */
static int new_parent(void)
{
    char name[] = "parent-XXXXXX";
    assert_non_null(mkdtemp(name));
    return open(name, O_PATH | O_CLOEXEC);
}

static size_t children(int parent)
{
    scoped_arena arena = {0};
    string_list names = {0};
    assert_true(list_directory(&arena, parent, ".", &names));
    return names.count;
}

static void a_sweep_takes_only_dead_leaves(void **state)
{
    (void)state;
    scoped_fd parent = new_parent();
    struct leaf dead, live, own;
    struct error error;
    assert_true(leaf_make(&dead, parent, &error) && leaf_make(&live, parent, &error) &&
                leaf_make(&own, parent, &error));
    assert_int_equal(mkdirat(parent, "hutch-run-of-the-user.scope", 0700), 0);
    fd_close(&dead.dir);

    leaf_sweep(&own);
    assert_int_equal(faccessat(parent, dead.name, F_OK, 0), -1);
    assert_int_equal(children(parent), 3);
    leaf_remove(&live);
    leaf_remove(&own);
    assert_int_equal(children(parent), 1);
}

static void a_crowd_of_live_leaves_does_not_shield_a_dead_one(void **state)
{
    (void)state;
    scoped_fd parent = new_parent();
    struct leaf leaves[40];
    struct error error;
    for (size_t i = 0; i < COUNT(leaves); i++)
        assert_true(leaf_make(&leaves[i], parent, &error));
    fd_close(&leaves[20].dir);

    for (int round = 0; round < 1000 && children(parent) == COUNT(leaves); round++)
        leaf_sweep(&leaves[0]);
    assert_int_equal(children(parent), COUNT(leaves) - 1);
    for (size_t i = 0; i < COUNT(leaves); i++)
        leaf_remove(&leaves[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_a_controller_among_memberships),
        cmocka_unit_test(finds_a_cgroup_below_a_partial_mount),
        cmocka_unit_test(affinity_stays_within_the_callers_cpus),
        cmocka_unit_test(sampling_quickens_near_the_limit),
        cmocka_unit_test(costly_samples_far_from_the_limit_are_rare),
        cmocka_unit_test(a_sweep_takes_only_dead_leaves),
        cmocka_unit_test(a_crowd_of_live_leaves_does_not_shield_a_dead_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
