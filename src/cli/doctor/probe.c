/* `hutch probe NAME [ARG]`: what the doctor runs, in a sandbox and as a control, on each wall. */
#include <fcntl.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/minmax.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/doctor/doctor.h"
#include "limits/watch/affinity.h"
#include "spec/units.h"

enum { PROBE_MEBIBYTES = 128, PROBE_FORKS = 16 };

/* A limit that is held by sampling needs time to notice. The control has no such limit. */
static void wait_to_be_stopped(void)
{
    if (getenv("HUTCH"))
        sleep(3);
}

static bool start(const char *unused)
{
    (void)unused;
    return true;
}

static bool read_path(const char *path)
{
    char text[8];
    return read_setting(AT_FDCWD, path, text, sizeof text);
}

/* Opening is proof enough, and changes nothing. */
static bool write_path(const char *path)
{
    scoped_fd file = open(path, O_WRONLY | O_CLOEXEC);
    return file >= 0;
}

static bool see_variable(const char *name)
{
    return getenv(name) != NULL;
}

static bool connect_to(const void *address, socklen_t size)
{
    scoped_fd fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    return fd >= 0 && connect(fd, address, size) == 0;
}

static bool connect_port(const char *port)
{
    uint64_t number;
    if (!text_to_number(port, UINT16_MAX, &number))
        return false;
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)number),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    return connect_to(&address, sizeof address);
}

/* A name that starts with "@" is an abstract one. */
static bool connect_socket(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = strlen(name);
    if (size >= sizeof address.sun_path)
        return false;
    memcpy(address.sun_path, name, size + 1);
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    return connect_to(&address, (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size));
}

/* True if this process has a privilege, or a program that it starts could gain one. */
static bool find_privilege(const char *unused)
{
    (void)unused;
    for (unsigned long capability = 0; capability <= CAP_LAST_CAP; capability++)
        if (prctl(PR_CAPBSET_READ, capability) > 0)
            return true;
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1 || setuid(0) == 0;
}

static bool make_namespace(const char *unused)
{
    (void)unused;
    return unshare(CLONE_NEWUSER) == 0;
}

static bool fill_memory(const char *unused)
{
    (void)unused;
    char *memory = mmap(NULL, PROBE_MEBIBYTES * MIB, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    for (size_t at = 0; at < PROBE_MEBIBYTES * MIB; at += 4 * KIB)
        memory[at] = 1;
    wait_to_be_stopped();
    return true;
}

/* A child that has exited keeps its place until it is reaped. */
static bool fork_children(const char *unused)
{
    (void)unused;
    signal(SIGCHLD, SIG_DFL);
    int forked = 0;
    for (pid_t child; forked < PROBE_FORKS && (child = fork()) >= 0; forked++)
        if (child == 0)
            _exit(0);
    if (forked == PROBE_FORKS)
        wait_to_be_stopped();
    while (wait(NULL) > 0)
        continue;
    return forked == PROBE_FORKS;
}

/*
 * True if its children get a tenth of a cpu between them. One process alone gets less than that on
 * a busy machine. They share a cpu, because each cpu can overdraw a quota by a tick.
 */
static bool spin(const char *unused)
{
    (void)unused;
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET((size_t)sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    signal(SIGCHLD, SIG_DFL);

    int64_t began = clock_now(), end = began + SECOND;
    for (int i = 0; i < PROBE_FORKS && clock_now() < end; i++) {
        if (fork() != 0)
            continue;
        while (clock() < CLOCKS_PER_SEC / 7 / PROBE_FORKS && clock_now() < end)
            continue;
        _exit(0);
    }
    int64_t used = 0;
    for (struct rusage child; wait3(NULL, 0, &child) > 0;)
        used += (child.ru_utime.tv_sec + child.ru_stime.tv_sec) * SECOND +
                (child.ru_utime.tv_usec + child.ru_stime.tv_usec) * 1000;
    return used >= (MAX(clock_now(), end) - began) / 10;
}

static bool take_all_cpus(const char *unused)
{
    (void)unused;
    struct affinity all;
    memset(&all, 0xff, sizeof all);
    return sched_setaffinity(0, sizeof all.mask, all.mask) == 0 &&
           sched_getaffinity(0, sizeof all.mask, all.mask) == 0 &&
           CPU_COUNT_S(sizeof all.mask, all.mask) > 1;
}

static bool ignore_signals(const char *unused)
{
    (void)unused;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    wait_to_be_stopped();
    return true;
}

static const struct {
    const char *name;
    bool (*gets_through)(const char *argument);
} probes[] = {
    {"start", start},
    {"read", read_path},
    {"write", write_path},
    {"variable", see_variable},
    {"port", connect_port},
    {"socket", connect_socket},
    {"privilege", find_privilege},
    {"namespace", make_namespace},
    {"memory", fill_memory},
    {"fork", fork_children},
    {"spin", spin},
    {"cpus", take_all_cpus},
    {"ignore-signals", ignore_signals},
};

int command_probe(struct arena *arena, char *const *words)
{
    (void)arena;
    for (size_t i = 0; words[0] && i < COUNT(probes); i++)
        if (same(words[0], probes[i].name))
            return probes[i].gets_through(words[1] ? words[1] : "") ? PROBE_THROUGH : PROBE_STOPPED;
    say("there is no such probe; `hutch doctor` runs them");
    return EXIT_SETUP_FAILED;
}
