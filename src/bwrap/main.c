/* hutch-bwrap: bubblewrap's command line on hutch's engine. */
#include <stdlib.h>
#include <syslog.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "bwrap/flags.h"
#include "bwrap/messages.h"
#include "bwrap/run.h"

/* Programs read the first two words to learn which flags they may use. */
#define VERSION_LINE "bubblewrap 0.12.0 (hutch-bwrap " HUTCH_VERSION ")\n"

static int print(int fd, const char *text, int exit_code)
{
    return write_all(fd, text, strlen(text)) ? exit_code : EXIT_FAILURE;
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
    each (warning, &line.warnings)
        message_print(&line, LOG_WARNING, *warning);
    return line_run(&line);
}
