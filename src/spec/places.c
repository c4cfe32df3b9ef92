#include "spec/places.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "base/path.h"
#include "base/text.h"

/* Read directly: getpwuid would load the name service's modules into every run. */
const char *passwd_field(struct arena *arena, uid_t uid, enum passwd_field wanted)
{
    const char *text = read_file(arena, AT_FDCWD, "/etc/passwd", 64 << 20, NULL);
    string_list lines = text_split(arena, text ? text : "", "\n");
    each (line, &lines) {
        char *rest = arena_strdup(arena, *line), *fields[PASSWD_HOME + 1];
        for (size_t i = 0; i < COUNT(fields); i++)
            fields[i] = strsep(&rest, ":");
        uint64_t number;
        if (fields[PASSWD_HOME] && text_to_number(fields[PASSWD_UID], UINT32_MAX, &number) &&
            number == uid)
            return fields[wanted];
    }
    return "";
}

const char *place_home(struct arena *arena, char *const *env)
{
    const char *home = env_get(env, "HOME");
    if (!home || home[0] != '/')
        home = passwd_field(arena, geteuid(), PASSWD_HOME);
    return home[0] == '/' ? path_clean(arena, home) : "/nonexistent";
}

static const char *xdg_place(struct arena *arena, char *const *env, const char *variable,
                             const char *usual)
{
    const char *base = env_get(env, variable);
    if (!base || base[0] != '/')
        base = path_join(arena, place_home(arena, env), usual);
    return path_clean(arena, path_join(arena, base, "hutch"));
}

const char *place_config(struct arena *arena, char *const *env)
{
    return xdg_place(arena, env, "XDG_CONFIG_HOME", ".config");
}

const char *place_state(struct arena *arena, char *const *env)
{
    return xdg_place(arena, env, "XDG_STATE_HOME", ".local/state");
}

const char *place_images(struct arena *arena, char *const *env)
{
    const char *named = env_get(env, "HUTCH_IMAGE_STORE");
    return named && named[0] == '/' ? path_clean(arena, named)
                                    : path_join(arena, place_state(arena, env), "images");
}

const char *place_workspace_state(struct arena *arena, const char *state, const char *workspace)
{
    /* 128-bit FNV-1a. Stored state is found by this name, so it can never change. */
    const unsigned __int128 prime = (unsigned __int128)1 << 88 | 0x13b;
    unsigned __int128 hash = (unsigned __int128)0x6c62272e07bb0142 << 64 | 0x62b821756295c58d;
    for (const char *byte = workspace; *byte; byte++)
        hash = (hash ^ (unsigned char)*byte) * prime;

    char *name = arena_printf(arena, "%.32s", path_name(workspace));
    for (char *letter = name; *letter; letter++)
        if (!strchr("abcdefghijklmnopqrstuvwxyz0123456789", *letter | 0x20) || *letter < '0')
            *letter = '_';
    return arena_printf(arena, "%s/workspaces/%s-%016" PRIx64 "%016" PRIx64, state, name,
                        (uint64_t)(hash >> 64), (uint64_t)hash);
}

const char *expand_tilde(struct arena *arena, char *const *env, const char *path)
{
    if (!same(path, "~") && !starts_with(path, "~/"))
        return path;
    return arena_printf(arena, "%s%s", place_home(arena, env), path + 1);
}

int named_descriptor(const char *path)
{
    static const char *const standard[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    for (size_t fd = 0; fd < COUNT(standard); fd++)
        if (same(path, standard[fd]))
            return (int)fd;
    uint64_t number;
    const char *name = path_below(path, "/dev/fd") ?: path_below(path, "/proc/self/fd");
    return name && text_to_number(name, INT32_MAX, &number) ? (int)number : -1;
}
