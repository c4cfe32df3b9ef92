#include "plan/programs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

/* Each of these folders holds one language's programs. The host's own may be of that kind too. */
struct kind {
    const char *language; /* as the first line of its scripts has it */
    const char *pinned;   /* what projects install in order to have a version of their own */
    const char *common;   /* what well-known packages install, and the host has in another form */
};

static const struct kind python = {
    "python",
    "python* pypy* pip* pydoc* wheel pytest py.test uv uvx ruff ty cmake ctest cpack "
    "ninja meson maturin clang-format clang-tidy activate* deactivate*",
    "shellcheck patchelf protoc"};
static const struct kind node = {"node", "tsc tsserver eslint prettier esbuild biome sass turbo",
                                 "which watch open pnpm bun deno"};

bool is_called_unasked(const char *name)
{
    return is_one_of(name, "hutch hutch-* git git-lfs git-credential-* git-remote-* sh bash "
                           "env basename dirname ssh sudo skopeo");
}

static bool is_watched(const struct host_programs *programs, const char *entry)
{
    each (folder, &programs->folders)
        if (same(folder->spelled, entry))
            return true;
    return false;
}

static const struct kind *kind_of(struct arena *arena, const struct path_folder *folder)
{
    if (ends_with(folder->spelled, "/node_modules/.bin"))
        return &node;
    return access(path_join(arena, folder->path, "../pyvenv.cfg"), F_OK) == 0 ||
                   ends_with(folder->path, "venv/bin")
               ? &python
               : NULL;
}

/* pyenv, asdf and mise put a shim in the place of each script. */
static bool is_script_in(const char *program, const char *language)
{
    char start[256] = "";
    scoped_fd file = open(program, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file >= 0 && read(file, start, sizeof start - 1) > 0)
        *strchrnul(start, '\n') = '\0';
    return strstr(program, "/shims/") || (starts_with(start, "#!") && strstr(start, language));
}

enum shadow shadow_of(struct arena *arena, const struct host_programs *programs,
                      const struct path_folder *folder, const char *name, const char **hosts)
{
    *hosts = name;
    for (size_t i = 0; i < programs->path.count && *hosts == name; i++) {
        const char *program = path_join(arena, programs->path.items[i], name);
        struct stat status;
        if (is_watched(programs, programs->path.items[i]) || stat(program, &status) < 0 ||
            !S_ISREG(status.st_mode) || !(status.st_mode & 0111))
            continue;
        if (i < folder->position)
            return SHADOW_NONE;
        *hosts = program;
    }

    const struct kind *kind = folder->is_conda ? &python : kind_of(arena, folder);
    bool is_configured = table_get(&programs->configured, name);
    if (kind && is_one_of(name, kind->pinned))
        return is_configured ? SHADOW_PLAUSIBLE : SHADOW_NONE;
    if (is_configured || is_called_unasked(name))
        return SHADOW_FOREIGN;
    if (*hosts == name)
        return SHADOW_NONE;
    /* Conda installs programs of every kind, such as openssl and xz. */
    bool is_plausible =
        folder->is_conda ||
        (kind && (is_one_of(name, kind->common) || is_script_in(*hosts, kind->language)));
    return is_plausible ? SHADOW_PLAUSIBLE : SHADOW_FOREIGN;
}
