#include "report/diagnosis/diagnose.h"

#include <errno.h>

#include "base/text.h"

/* Each of Docker's defaults hides the next, so the first fix names all three. */
#define DOCKER_PROC "--security-opt systempaths=unconfined"
#define DOCKER_APPARMOR "--security-opt apparmor=unconfined " DOCKER_PROC
#define DOCKER_FILTER "--security-opt seccomp=unconfined " DOCKER_APPARMOR

enum { AMPLE_NAMESPACES = 16384 };

static const char *const need_words[] = {
    [NEED_NAMESPACES] = "make namespaces",
    [NEED_ID_MAP] = "map the user in a namespace",
    [NEED_CAPABILITIES] = "use capabilities in a user namespace",
    [NEED_MOUNTS] = "mount in a user namespace",
    [NEED_PROC] = "mount a fresh /proc",
};

/* The rule of profiles/hutch.apparmor, for wherever this program lies. */
static const char *apparmor_fix(struct arena *arena, const char *program)
{
    struct buffer rule = {.arena = arena};
    const char *name = ends_with(program, "-bwrap") ? "hutch-bwrap-local" : "hutch-local";
    buffer_printf(&rule, "profile %s \"", name);
    for (const char *at = program; *at; at++)
        buffer_printf(&rule, "%s%c", strchr("\\\"*?[]{}^@", *at) ? "\\" : "", *at);
    buffer_add_text(&rule, "\" flags=(unconfined) { userns, }");
    return arena_printf(arena,
                        "printf '%%s\\n' 'abi <abi/4.0>,' %s | sudo tee /etc/apparmor.d/%s"
                        " && sudo apparmor_parser -r /etc/apparmor.d/%s",
                        text_quote(arena, buffer_text(&rule)), name, name);
}

static struct diagnosis exhaustion(struct arena *arena, const struct host_facts *facts)
{
    if (!facts->exhausted)
        return (struct diagnosis){"the kernel has run out of namespaces; run fewer at a time"};

    const char *sysctl = arena_printf(arena, "user.max_%s_namespaces", facts->exhausted);
    if (facts->most >= INT32_MAX)
        return (struct diagnosis){arena_printf(
            arena, "the kernel has run out of %s namespaces; raise %s outside this container",
            facts->exhausted, sysctl)};

    unsigned long more = facts->most < AMPLE_NAMESPACES ? AMPLE_NAMESPACES : facts->most * 2;
    return (struct diagnosis){
        facts->most ? arena_printf(arena, "the kernel has run out of %s namespaces (%s is %lu)",
                                   facts->exhausted, sysctl, facts->most)
                    : arena_printf(arena, "%s namespaces are switched off (%s is 0)",
                                   facts->exhausted, sysctl),
        arena_printf(arena, "sudo sysctl -w %s=%lu", sysctl, more < INT32_MAX ? more : INT32_MAX)};
}

/* Which of the host's policies gave EPERM or EACCES. */
static struct diagnosis refusal(struct arena *arena, const struct host_facts *facts)
{
    bool at_clone = facts->unmet == NEED_NAMESPACES;
    if (at_clone && facts->filtered && facts->inside_hutch)
        return (struct diagnosis){"this is a hutch sandbox already; give the outer hutch --nesting "
                                  "yes, or this one --if-inside run"};
    if (at_clone && facts->userns_clone_off && !facts->root)
        return (struct diagnosis){
            "user namespaces are switched off (kernel.unprivileged_userns_clone is 0)",
            "sudo sysctl -w kernel.unprivileged_userns_clone=1"};
    if (facts->unmet == NEED_PROC)
        return (struct diagnosis){
            "parts of /proc are masked, as Docker does, so the kernel refuses a fresh one",
            "docker run " DOCKER_PROC " ..."};
    if (facts->filtered && (at_clone || facts->code == EPERM) && facts->unmet != NEED_ID_MAP)
        return (struct diagnosis){
            arena_printf(arena, "a seccomp filter, such as Docker's default, does not let hutch %s",
                         need_words[facts->unmet]),
            "docker run " DOCKER_FILTER " ..."};
    if (facts->docker_apparmor)
        return (struct diagnosis){"Docker's AppArmor profile forbids mounts",
                                  "docker run " DOCKER_APPARMOR " ..."};
    if (facts->unmet == NEED_ID_MAP && facts->root)
        return (struct diagnosis){"root needs CAP_SETFCAP to map itself in a user namespace",
                                  "docker run --cap-add SETFCAP ..."};
    if (facts->apparmor_restricts)
        return (struct diagnosis){"AppArmor keeps user namespaces for programs with a profile",
                                  apparmor_fix(arena, facts->program)};
    if (facts->is_confined && facts->code == EACCES)
        return (struct diagnosis){
            arena_printf(arena,
                         "the caller's AppArmor profile does not let hutch %s; it must pass "
                         "hutch on to a profile of its own, as `px` does",
                         need_words[facts->unmet]),
            apparmor_fix(arena, facts->program)};
    if (at_clone && facts->code == EPERM)
        return (struct diagnosis){"the kernel refuses user namespaces, as it does in a chroot"};
    return (struct diagnosis){0};
}

struct diagnosis host_diagnosis(struct arena *arena, const struct host_facts *facts)
{
    if (facts->unmet == NEED_NOTHING)
        return (struct diagnosis){0};
    if (facts->built_without_userns)
        return (struct diagnosis){"this kernel has no user namespaces; boot one built with "
                                  "CONFIG_USER_NS"};
    if (facts->unmet == NEED_NAMESPACES && facts->code == ENOSPC)
        return exhaustion(arena, facts);
    if (facts->old_kernel && (facts->code == ENOSYS || facts->code == EINVAL))
        return (struct diagnosis){"this kernel is too old; boot Linux 5.15 or later"};
    if (facts->filtered && facts->code == ENOSYS)
        return (struct diagnosis){"a seccomp filter hides system calls that hutch needs",
                                  "docker run " DOCKER_FILTER " ..."};

    struct diagnosis found = {0};
    if (facts->code == EPERM || facts->code == EACCES)
        found = refusal(arena, facts);
    if (!found.cause)
        found.cause = arena_printf(arena, "this host does not let hutch %s (%s)",
                                   need_words[facts->unmet], strerror(facts->code));
    return found;
}

void diagnose(struct error *error, char *const *env)
{
    int code = error->code;
    if (code != EPERM && code != EACCES && code != ENOSPC && code != ENOSYS && code != EINVAL &&
        code != ENOENT)
        return;

    scoped_arena arena = {0};
    struct host_facts facts = host_examine(&arena, env);

    /* Namespaces come free as other runs end, so the trial may have been luckier. */
    if (facts.unmet == NEED_NOTHING && code == ENOSPC &&
        (error->kind == ERROR_FIRST_NAMESPACES || error->kind == ERROR_LATER_NAMESPACE))
        facts = (struct host_facts){.unmet = NEED_NAMESPACES, .code = ENOSPC};

    struct diagnosis found = host_diagnosis(&arena, &facts);
    if (found.fix)
        fail_hint(error, "%s; to mend it: %s", found.cause, found.fix);
    else if (found.cause)
        fail_hint(error, "%s", found.cause);
}
