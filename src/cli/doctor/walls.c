/* The walls, each tried on a decoy that the doctor sets up and removes. */
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/doctor/doctor.h"
#include "sandbox/confine.h"

#define VARIABLE "HUTCH_DOCTOR_DECOY"

struct decoys {
    const char *folder, *file, *socket;
    const char *port, *abstract;
    int fds[4];
};

/* Fills in the address that the kernel chose, if it was left to choose. */
static int listen_at(void *address, socklen_t size, socklen_t *room)
{
    scoped_fd fd = socket(((struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, address, size) < 0 || listen(fd, 4) < 0 ||
        getsockname(fd, address, room) < 0)
        return -1;
    return fd_take(&fd);
}

/* A decoy that cannot be made shows up as a control that fails. */
static void make_listeners(struct arena *arena, struct decoys *decoys)
{
    struct sockaddr_in port = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    decoys->fds[1] = listen_at(&port, sizeof port, &(socklen_t){sizeof port});
    decoys->port = arena_printf(arena, "%u", ntohs(port.sin_port));

    struct sockaddr_un named = {.sun_family = AF_UNIX}, abstract = named;
    if (strlen(decoys->socket) < sizeof named.sun_path)
        memcpy(named.sun_path, decoys->socket, strlen(decoys->socket) + 1);
    decoys->fds[2] = listen_at(&named, sizeof named, &(socklen_t){sizeof named});
    decoys->fds[3] = listen_at(&abstract, sizeof(sa_family_t), &(socklen_t){sizeof abstract});
    decoys->abstract = arena_printf(arena, "@%s", abstract.sun_path + 1);
}

static bool make_decoys(struct arena *arena, struct decoys *decoys, struct error *error)
{
    const char *temporary = getenv("TMPDIR");
    if (!temporary || temporary[0] != '/' || strchr(temporary, ':'))
        temporary = "/tmp";
    decoys->folder = mkdtemp(arena_printf(arena, "%s/hutch-doctor-XXXXXX", temporary));
    if (!decoys->folder)
        return fail_errno(error, "make a folder for decoys in %s", temporary);

    decoys->file = path_join(arena, decoys->folder, "file");
    decoys->socket = path_join(arena, decoys->folder, "socket");
    decoys->fds[0] = open(decoys->file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    make_listeners(arena, decoys);
    setenv(VARIABLE, "1", 1);
    return true;
}

static void remove_decoys(struct decoys *decoys)
{
    for (size_t i = 0; i < COUNT(decoys->fds); i++)
        fd_close(&decoys->fds[i]);
    unlink(decoys->file);
    unlink(decoys->socket);
    rmdir(decoys->folder);
}

/* A gap that only a newer kernel closes is no fault of this installation. */
static void allow_for_old_kernel(struct doctor *doctor, struct check *check, int needed,
                                 const char *gap)
{
    int version = landlock_version();
    bool got_through = check->state == MISSING && check->result.status == STATUS_EXITED;
    if (!got_through || version >= needed)
        return;
    check->state = WEAKER;
    check->fix = NULL;
    check->detail =
        version ? arena_printf(doctor->arena, "%s: that takes a kernel with Landlock %d, not %d",
                               gap, needed, version)
                : arena_printf(doctor->arena,
                               "%s: that takes a kernel with Landlock %d, and "
                               "landlock in its lsm= list",
                               gap, needed);
}

static void try_with_decoys(struct doctor *doctor, const struct decoys *decoys)
{
    const char *read_only = arena_printf(doctor->arena, "--ro=%s", decoys->folder);
    const char *through_doctor =
        arena_printf(doctor->arena, "/proc/%d/fd/%d", getpid(), decoys->fds[0]);

    doctor_try(doctor, "files", (struct attempt){"write", decoys->file, read_only},
               "a read-only file cannot be written");
    doctor_try(doctor, "secrets", (struct attempt){"read", decoys->file},
               "a file outside the workspace cannot be read");
    doctor_try(doctor, "environment", (struct attempt){"variable", VARIABLE},
               "the caller's variables stay outside");
    doctor_try(doctor, "processes", (struct attempt){"read", through_doctor},
               "the caller's processes are out of reach");
    doctor_try(doctor, "network", (struct attempt){"port", decoys->port},
               "a port on the host cannot be reached");

    struct check *check =
        doctor_try(doctor, "sockets", (struct attempt){"socket", decoys->socket, read_only},
                   "a Unix socket in a mounted folder cannot be reached");
    allow_for_old_kernel(doctor, check, LANDLOCK_FENCES_PATHS,
                         "Unix sockets in mounted folders are not fenced off");

    check = doctor_try(doctor, "abstract-sockets",
                       (struct attempt){"socket", decoys->abstract, "--net=host"},
                       "the host's abstract sockets cannot be reached, even with --net host");
    allow_for_old_kernel(doctor, check, LANDLOCK_FENCES_ABSTRACT,
                         "with --net host, abstract sockets are not fenced off");
}

void doctor_try_walls(struct doctor *doctor)
{
    struct decoys decoys = {0};
    struct error error;
    if (make_decoys(doctor->arena, &decoys, &error)) {
        try_with_decoys(doctor, &decoys);
        remove_decoys(&decoys);
    } else {
        *list_push(doctor->arena, &doctor->checks) = (struct check){
            "files", WEAKER, arena_printf(doctor->arena, "not tried: %s", error.text),
            "TMPDIR=$HOME hutch doctor"};
    }
    doctor_try(doctor, "privileges", (struct attempt){"privilege"},
               "the command has no capability and can gain none");
    doctor_try(doctor, "syscalls", (struct attempt){"namespace"},
               "the filter denies a new namespace");
}
