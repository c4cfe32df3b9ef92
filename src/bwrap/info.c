#include "bwrap/info.h"

#include <errno.h>
#include <sched.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/text.h"

static string_list describe(const struct line *line, pid_t pid)
{
    static const struct {
        const char *name;
        int flag;
    } kinds[] = {
        {"cgroup", CLONE_NEWCGROUP}, {"ipc", CLONE_NEWIPC}, {"mnt", CLONE_NEWNS},
        {"net", CLONE_NEWNET},       {"pid", CLONE_NEWPID}, {"uts", CLONE_NEWUTS},
    };
    struct arena *arena = line->arena;
    string_list members = {0};
    *list_push(arena, &members) = arena_printf(arena, "\"child-pid\": %d", pid);
    for (size_t i = 0; i < COUNT(kinds); i++) {
        struct stat namespace;
        if (!(line->plan.loosened.shared_namespaces & kinds[i].flag) &&
            stat(arena_printf(arena, "/proc/%d/ns/%s", pid, kinds[i].name), &namespace) == 0)
            *list_push(arena, &members) = arena_printf(arena, "\"%s-namespace\": %ju",
                                                       kinds[i].name, (uintmax_t) namespace.st_ino);
    }
    return members;
}

static bool send_text(int fd, const char *text)
{
    return fd < 0 || write_all(fd, text, strlen(text));
}

bool info_started(struct line *line, pid_t pid, struct error *error)
{
    if (line->info_fd < 0 && line->status_fd < 0)
        return true;
    struct arena *arena = line->arena;
    string_list members = describe(line, pid);
    scoped_fd info = fd_take(&line->info_fd);
    if (!send_text(info,
                   arena_printf(arena, "{\n    %s\n}\n", text_join(arena, &members, ",\n    "))))
        return fail(error, "Write to info_fd: %s", strerror(errno));
    if (!send_text(line->status_fd,
                   arena_printf(arena, "{ %s }\n", text_join(arena, &members, ", "))))
        return fail(error, "Write to json_status_fd: %s", strerror(errno));
    return true;
}

void info_ended(const struct line *line, int exit_code)
{
    send_text(line->status_fd, arena_printf(line->arena, "{ \"exit-code\": %d }\n", exit_code));
}
