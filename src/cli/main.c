#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/project.h"
#include "proxy/proxy.h"
#include "runsc/runsc.h"

/* If the caller closed one of these, the next file that hutch opened would take its place. */
static bool fill_standard_descriptors(void)
{
    struct pollfd standard[] = {{.fd = 0}, {.fd = 1}, {.fd = 2}};
    if (poll(standard, COUNT(standard), 0) < 0)
        return false;
    for (size_t fd = 0; fd < COUNT(standard); fd++)
        if (standard[fd].revents & POLLNVAL && open("/dev/null", O_RDWR) != (int)fd)
            return false;
    return true;
}

static int refuse(struct arena *arena, const char *word)
{
    string_list names = {0};
    for (const struct command *command = command_table; command->name; command++)
        *list_push(arena, &names) = command->name;

    const char *nearest = text_nearest(word, &names);
    if (nearest)
        say("unknown command '%s'; did you mean '%s'?", word, nearest);
    else
        say("unknown command '%s'; did you mean hutch run %s? hutch --help lists the commands",
            word, text_quote(arena, word));
    return EXIT_SETUP_FAILED;
}

static int start(struct arena *arena, const struct command *command, char *const *words)
{
    struct invocation invocation = {.command.interactive = command->audience == FOR_SHELL};
    struct error error;
    if (!parse_with_project(&invocation, arena, command, words, &error))
        return command->main(arena, &invocation, &error);
    return invocation.help ? print_help(arena, command) : command->main(arena, &invocation, NULL);
}

static int dispatch(struct arena *arena, const char *word, char *const *rest)
{
    bool wants_help = same(word, "help") || same(word, "--help") || same(word, "-h");
    for (const struct command *command = command_table; command->name; command++) {
        if (same(word, command->name))
            return start(arena, command, rest);
        if (wants_help && *rest && same(*rest, command->name))
            return print_help(arena, command);
    }
    if (wants_help)
        return print_overview();
    if (same(word, "--version") || same(word, "-V"))
        return puts("hutch " HUTCH_VERSION) < 0;
    if (same(word, "proxy"))
        return proxy_main(arena, rest);
    if (same(word, "guest") && getpid() == 1)
        return guest_main(arena);
    if (same(word, "probe"))
        return command_probe(arena, rest);
    return refuse(arena, word);
}

int main(int argc, char **argv)
{
    if (!fill_standard_descriptors()) {
        say("cannot set up the standard descriptors: %s", strerror(errno));
        return EXIT_SETUP_FAILED;
    }
    bool is_shell = argc && ends_with(argv[0], "hutch-sh");
    if (argc < 2 && !is_shell) {
        say("no command is given; try hutch run COMMAND, or hutch --help");
        return EXIT_SETUP_FAILED;
    }
    enum { USUAL_RUN = 112 * 1024 };
    scoped_arena arena = {0};
    arena_reserve(&arena, USUAL_RUN);
    return is_shell ? command_sh(&arena, argv + 1) : dispatch(&arena, argv[1], argv + 2);
}
