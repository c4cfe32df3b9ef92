/*
 * Times commands that take turns, so that a drift in the machine's speed falls on all alike.
 *
 *   turns ROUNDS COMMAND... [:: COMMAND...]...
 *
 * Prints a line for each round, with the nanoseconds from spawn to reap of each command.
 */
#include <err.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

static int64_t time_one(char *const *command, const posix_spawn_file_actions_t *quiet)
{
    pid_t pid;
    int status;
    int64_t began = clock_now();
    if (posix_spawn(&pid, command[0], quiet, NULL, command, environ) != 0 ||
        waitpid(pid, &status, 0) < 0 || status != 0)
        errx(1, "%s failed", command[0]);
    return clock_now() - began;
}

int main(int argc, char **argv)
{
    enum { MAX_COMMANDS = 16 };
    char **commands[MAX_COMMANDS] = {argv + 2};
    size_t count = 1;
    if (argc < 3)
        errx(2, "usage: turns ROUNDS COMMAND... [:: COMMAND...]...");
    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i], "::") != 0)
            continue;
        if (count == MAX_COMMANDS)
            errx(2, "at most %d commands can take turns", MAX_COMMANDS);
        argv[i] = NULL;
        commands[count++] = argv + i + 1;
    }

    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_adddup2(&quiet, open("/dev/null", O_WRONLY | O_CLOEXEC),
                                     STDOUT_FILENO);

    /* The order is shuffled, since each command leaves the kernel work that slows the next. */
    unsigned short seed[3] = {1};
    size_t order[MAX_COMMANDS] = {0};
    for (long round = strtol(argv[1], NULL, 10); round > 0; round--) {
        int64_t times[MAX_COMMANDS] = {0};
        for (size_t i = 0; i < count; i++) {
            size_t place = (size_t)nrand48(seed) % (i + 1);
            order[i] = order[place];
            order[place] = i;
        }
        for (size_t i = 0; i < count; i++)
            times[order[i]] = time_one(commands[order[i]], &quiet);
        for (size_t i = 0; i < count; i++)
            printf("%lld%c", (long long)times[i], i + 1 < count ? ' ' : '\n');
    }
    return 0;
}
