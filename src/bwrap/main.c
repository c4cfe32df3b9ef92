/* hutch-bwrap: bubblewrap's command line on hutch's engine. */
#include <signal.h>
#include <stdlib.h>
#include <syslog.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "bwrap/flags.h"
#include "bwrap/info.h"
#include "bwrap/messages.h"
#include "bwrap/monitor.h"

/* Programs read the first two words to learn which flags they may use. */
#define VERSION_LINE "bubblewrap 0.12.0 (hutch-bwrap " HUTCH_VERSION ")\n"

static int print(int fd, const char *text, int exit_code)
{
    return write_all(fd, text, strlen(text)) ? exit_code : EXIT_FAILURE;
}

static void die_of(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    (void)raise(signal);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

static int run(struct line *line)
{
    each (warning, &line->warnings)
        message_print(line, LOG_WARNING, *warning);

    struct error error;
    struct outcome outcome;
    if (!monitor_run(line, &outcome, &error)) {
        message_print(line, LOG_ERR, error.text);
        return EXIT_FAILURE;
    }
    if (outcome.signal)
        die_of(outcome.signal);
    info_ended(line, outcome.exit_code);
    return outcome.exit_code;
}

int main(int argc, char **argv)
{
    scoped_arena arena = {0};
    struct error error;
    struct line line;
    if (!line_read(&line, &arena, argv + (argc > 0), environ, &error)) {
        message_print(&line, LOG_ERR, error.text);
        return EXIT_FAILURE;
    }

    switch (line.action) {
    case LINE_HELP:
        return print(STDOUT_FILENO, line_help(&arena), EXIT_SUCCESS);
    case LINE_VERSION:
        return print(STDOUT_FILENO, VERSION_LINE, EXIT_SUCCESS);
    case LINE_USAGE:
        return print(STDERR_FILENO, line_help(&arena), EXIT_FAILURE);
    case LINE_RUN:
        break;
    }
    return run(&line);
}
