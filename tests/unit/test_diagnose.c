#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "report/diagnosis/diagnose.h"

/* Last, because it defines a macro named `fail`. */
#include <cmocka.h>

static const struct {
    struct host_facts facts;
    const char *cause, *fix;
} hosts[] = {
    {{NEED_ID_MAP, EPERM, .apparmor_restricts = true, .program = "/opt/my {bin}/hutch"},
     "AppArmor",
     "'profile hutch-local \"/opt/my \\{bin\\}/hutch\" flags=(unconfined) { userns, }'"},
    {{NEED_CAPABILITIES, EPERM, .apparmor_restricts = true, .program = "/h"}, "AppArmor", "-r"},
    {{NEED_NAMESPACES, EACCES, .apparmor_restricts = true, .program = "/h"}, "AppArmor", "-r"},
    {{NEED_NAMESPACES, EACCES, .is_confined = true, .program = "/h"}, "caller's AppArmor", "-r"},
    {{NEED_NAMESPACES, EPERM, .userns_clone_off = true}, "switched off", "userns_clone=1"},
    {{NEED_NAMESPACES, ENOSPC, "user", 0}, "switched off", "user.max_user_namespaces=16384"},
    {{NEED_NAMESPACES, ENOSPC, "net", 20000}, "run out of net", "max_net_namespaces=40000"},
    {{NEED_NAMESPACES, ENOSPC, "net", INT32_MAX}, "outside this container"},
    {{NEED_NAMESPACES, EPERM, .filtered = true, .docker_apparmor = true,
      .apparmor_restricts = true},
     "seccomp",
     "seccomp=unconfined"},
    {{NEED_NAMESPACES, EPERM, .filtered = true, .inside_hutch = true}, "a hutch sandbox already"},
    {{NEED_MOUNTS, EACCES, .filtered = true, .docker_apparmor = true},
     "Docker's AppArmor",
     "apparmor=unconfined"},
    {{NEED_PROC, EPERM, .filtered = true}, "masked", "systempaths=unconfined"},
    {{NEED_ID_MAP, EPERM, .root = true}, "CAP_SETFCAP", "SETFCAP"},
    {{NEED_MOUNTS, ENOSYS, .old_kernel = true, .filtered = true}, "5.15"},
    {{NEED_NAMESPACES, EINVAL, .built_without_userns = true}, "CONFIG_USER_NS"},
    {{NEED_NAMESPACES, EPERM}, "chroot"},
    {{NEED_MOUNTS, EACCES}, "does not let hutch mount"},
};

static void each_host_gets_its_own_cause_and_fix(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    for (size_t i = 0; i < COUNT(hosts); i++) {
        struct diagnosis found = host_diagnosis(&arena, &hosts[i].facts);
        bool fix_fits = hosts[i].fix ? found.fix && strstr(found.fix, hosts[i].fix) : !found.fix;
        if (!strstr(found.cause, hosts[i].cause) || !fix_fits)
            fail_msg("host %zu: %s: %s", i, found.cause, found.fix ? found.fix : "no fix");
    }
}

static void a_setting_that_is_not_in_the_way_is_not_blamed(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    struct host_facts facts = {NEED_NOTHING, .apparmor_restricts = true, .filtered = true};
    assert_null(host_diagnosis(&arena, &facts).cause);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_host_gets_its_own_cause_and_fix),
        cmocka_unit_test(a_setting_that_is_not_in_the_way_is_not_blamed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
