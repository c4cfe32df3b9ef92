/* gVisor is optional, so a host without it lacks nothing. One that has it gets it tried. */
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "cli/doctor/doctor.h"

static bool has_runsc(struct arena *arena)
{
    string_list folders = text_split(arena, env_get(environ, "PATH") ?: "/usr/bin", ":");
    each (folder, &folders)
        if (access(path_join(arena, *folder, "runsc"), X_OK) == 0)
            return true;
    return false;
}

void doctor_try_runtime(struct doctor *doctor)
{
    if (!has_runsc(doctor->arena))
        return;
    struct result result =
        doctor_run(doctor, &(struct attempt){"start", .option = "--runtime=runsc"});
    bool runs = result.status == STATUS_EXITED && result.exit_code == PROBE_THROUGH;
    *list_push(doctor->arena, &doctor->checks) =
        runs ? (struct check){"runsc", HOLDS, "with --runtime runsc a command runs on gVisor"}
             : (struct check){"runsc", WEAKER, result.message};
}
