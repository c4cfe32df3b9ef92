/* hutch doctor: tries each wall in a real sandbox, and says how to mend what is missing. */
#include "cli/doctor/doctor.h"

#include <signal.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "cli/commands.h"
#include "report/diagnosis/diagnose.h"
#include "report/report.h"

static const char *const state_names[] = {
    [HOLDS] = "holds",
    [WEAKER] = "weaker",
    [MISSING] = "missing",
};

static void add(struct doctor *doctor, struct check check)
{
    *list_push(doctor->arena, &doctor->checks) = check;
}

static void check_kernel(struct doctor *doctor, const struct host_facts *facts)
{
    struct utsname system = {0};
    uname(&system);
    add(doctor,
        (struct check){"kernel", facts->old_kernel ? WEAKER : HOLDS,
                       arena_printf(doctor->arena, "Linux %s%s", system.release,
                                    facts->old_kernel ? " is too old: boot 5.15 or later" : "")});
}

/* True if a sandbox can be started at all. */
static bool check_start(struct doctor *doctor, const struct host_facts *facts)
{
    struct diagnosis found = host_diagnosis(doctor->arena, facts);
    add(doctor, found.cause
                    ? (struct check){"user-namespaces", MISSING, found.cause, found.fix}
                    : (struct check){"user-namespaces", HOLDS, "this user may make and use them"});

    struct result result = doctor_run(doctor, &(struct attempt){"start"});
    bool starts = result.status == STATUS_EXITED && result.exit_code == PROBE_THROUGH;
    const char *failure = found.cause ? "no sandbox starts, so no wall was tried" : result.message;
    add(doctor, starts ? (struct check){"sandbox", HOLDS, "a command runs in one"}
                       : (struct check){"sandbox", MISSING, failure, found.fix});
    return starts;
}

static void print_json(const struct doctor *doctor, bool ok)
{
    json_t *checks = json_array();
    each (check, &doctor->checks)
        json_array_append_new(checks,
                              json_pack("{s:s, s:s, s:o, s:o}", "name", check->name, "state",
                                        state_names[check->state], "detail",
                                        json_text(check->detail), "fix", json_text(check->fix)));
    json_t *report = json_pack("{s:b, s:o}", "ok", ok, "checks", checks);
    json_dumpf(report, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(report);
}

static void print_lines(const struct doctor *doctor)
{
    const char *last_fix = "";
    each (check, &doctor->checks) {
        printf("%-8s %-17s %s\n", state_names[check->state], check->name,
               text_escape(doctor->arena, check->detail));
        if (check->fix && !same(check->fix, last_fix))
            printf("    fix: %s\n", text_escape(doctor->arena, check->fix));
        last_fix = check->fix ? check->fix : "";
    }
}

static bool examine(struct doctor *doctor)
{
    /* An ignored SIGCHLD would lose the status of each control. */
    signal(SIGCHLD, SIG_DFL);

    struct host_facts facts = host_examine(doctor->arena, environ);
    doctor->program = facts.program;
    check_kernel(doctor, &facts);
    if (check_start(doctor, &facts)) {
        doctor_try_walls(doctor);
        doctor_try_limits(doctor);
        doctor_try_runtime(doctor);
    }
    each (check, &doctor->checks)
        if (check->state == MISSING)
            return false;
    return true;
}

int command_doctor(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    struct doctor doctor = {.arena = arena};
    bool understood = !fault && !invocation->command.words.count;
    const char *complaint = fault ? fault->text : "doctor takes no arguments";
    if (!understood && !invocation->json) {
        say("%s", complaint);
        return EXIT_SETUP_FAILED;
    }
    if (!understood)
        add(&doctor, (struct check){"options", MISSING, complaint});

    bool ok = understood && examine(&doctor);
    if (doctor.cancelled_by)
        return 128 + doctor.cancelled_by;
    if (invocation->json)
        print_json(&doctor, ok);
    else
        print_lines(&doctor);
    if (fflush(stdout) != 0 || !understood)
        return EXIT_SETUP_FAILED;
    return ok ? 0 : 1;
}
