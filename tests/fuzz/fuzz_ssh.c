/* ssh's files: whatever they hold, no setting comes inside but those that say where a host is. */
#include <assert.h>
#include <strings.h>

#include "planner/network/ssh_files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_harmless(const char *line)
{
    static const char *const starts[] = {"Host ", "    HostName ", "    Port ", "    User "};
    for (size_t i = 0; i < COUNT(starts); i++)
        if (strncasecmp(line, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_arena arena = {0};
    struct ssh ssh = {&arena, text_split(&arena, "a.test *.b.test", " "),
                      text_split(&arena, "a.test [*.b.test]:2222", " "), .config.arena = &arena,
                      .known_hosts.arena = &arena};
    string_list lines = text_split(&arena, arena_strndup(&arena, (const char *)data, size), "\r\n");
    ssh_take_aliases(&ssh, &lines);
    ssh_take_host_keys(&ssh, &lines);

    lines = text_split(&arena, buffer_text(&ssh.config), "\n");
    each (line, &lines)
        assert(is_harmless(*line));
    /* A key's comment often names its owner, and stays outside. */
    lines = text_split(&arena, buffer_text(&ssh.known_hosts), "\n");
    each (line, &lines)
        assert(text_split(&arena, *line, " ").count == (**line == '@' ? 4 : 3));
    return 0;
}
