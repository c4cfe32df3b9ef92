/*
 * A virtualenv whose Python is hidden looks broken, and uv, Poetry and tox then delete it to make a
 * new one. So it is read-only until the caller shows that Python.
 */
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "base/walk.h"
#include "planner/system/image.h"
#include "planner/toolchains/toolchains.h"

enum { MAX_CONFIG_SIZE = 64 << 10 };

const char *venv_home(struct arena *arena, const char *venv)
{
    char *rest =
        read_file(arena, AT_FDCWD, path_join(arena, venv, "pyvenv.cfg"), MAX_CONFIG_SIZE, NULL);
    if (!rest)
        return NULL;
    for (char *value; (value = strsep(&rest, "\n"));) {
        const char *key = text_trim(strsep(&value, "="));
        if (value && strcasecmp(key, "home") == 0 && *(value = text_trim(value)) == '/')
            return path_clean(arena, value);
    }
    return "";
}

static bool is_visible(const struct planner *planner, const char *path)
{
    const char *dest = seen_at(planner, path);
    return dest &&
           (is_tainted(planner, path) || !marked_above(&planner->index, dest, MARK_GUARDED));
}

/* A link outside the workspace is there too, or else what it leads to is shown under its name. */
static bool are_visible(const struct planner *planner, const string_list *links)
{
    each (link, links)
        if (!is_visible(planner, *link) && !marked_at(&planner->index, *link, MARK_ANY_MOUNT) &&
            !marked_below(&planner->index, *link, MARK_ANY_MOUNT) && !path_within(*link, "/etc"))
            return false;
    return true;
}

/* Where the last link that lies in the workspace points, or `otherwise`. */
static const char *way_out(const struct planner *planner, const string_list *links,
                           const char *otherwise)
{
    struct arena *arena = planner->arena;
    each (link, links) {
        const char *text = is_tainted(planner, *link) ? read_link(arena, AT_FDCWD, *link) : NULL;
        if (text)
            otherwise = path_clean(arena, path_join(arena, path_parent(arena, *link), text));
    }
    return otherwise;
}

static void suggest(const struct planner *planner, struct buffer *flags, const char *path)
{
    const char *real = real_path(planner->arena, path);
    if (real && may_show(planner, real) && !is_ruled(planner, real))
        buffer_printf(flags, " --ro %s", text_quote(planner->arena, path));
}

/* NULL if it works inside, or is broken outside too. Else the flags that show its Python, if any.
 */
static const char *find_missing(const struct planner *planner, const char *venv)
{
    struct arena *arena = planner->arena;
    const char *written = path_join(arena, path_name(venv), "bin/python");
    struct walk python = walk_path(arena, path_parent(arena, venv), written);
    if (python.type && !python.links.count) {
        /* It was made with --copies, and still needs the library. */
        written = path_join(arena, venv_home(arena, venv) ?: "", "python3");
        python = *written == '/' ? walk_path(arena, "/", written) : (struct walk){0};
    }
    if (python.type != S_IFREG || !strstr(path_name(python.path), "py"))
        return NULL;

    /* One that was made in the image has the library folder of another Python than the host's. */
    const char *own_library = arena_printf(arena, "%s/lib/%s", venv, path_name(python.path));
    if (planner->plan->image && !is_visible(planner, python.path))
        return !type_in_image(planner, python.path) && may_exist(own_library) ? "" : NULL;

    const char *prefix = path_parent(arena, path_parent(arena, python.path));
    const char *library = path_join(arena, prefix, "lib");
    bool has_prefix = is_visible(planner, python.path) &&
                      (is_visible(planner, library) || access(library, F_OK) < 0);
    if (has_prefix && are_visible(planner, &python.links))
        return NULL;

    struct buffer flags = {.arena = arena};
    written = way_out(planner, &python.links, written);
    if (!has_prefix)
        suggest(planner, &flags, prefix);
    if (has_prefix || (flags.size && !path_within(written, prefix)))
        suggest(planner, &flags, written);
    return buffer_text(&flags);
}

/* False if it stays writable, or never was. */
static bool freeze_venv(struct planner *planner, const char *venv)
{
    static const struct origin origin = {.label = "a virtualenv whose Python is hidden"};
    const char *real = real_path(planner->arena, venv);
    if (!real || path_within(planner->plan->caller.cwd, real) || !is_writable_inside(planner, venv))
        return false;
    guard_freeze(planner, venv, origin);
    guard_freeze(planner, real, origin);
    return !is_writable_inside(planner, venv);
}

bool plan_venvs(struct planner *planner)
{
    struct arena *arena = planner->arena;
    struct table seen = {0}, suggested = {0};
    each (venv, &planner->venvs) {
        const char *flags = table_add(arena, &seen, *venv) ? find_missing(planner, *venv) : NULL;
        if (!flags)
            continue;
        bool is_frozen = freeze_venv(planner, *venv);
        /* A repository may have dozens, and the same flags then mend them all. */
        if (table_add(arena, &suggested, flags))
            *list_push(arena, &planner->plan->notes) = arena_printf(
                arena, "The Python of the virtualenv %s is hidden%s%s%s%s.", *venv,
                is_frozen ? ", so the virtualenv is read-only, or tools would delete it" : "",
                *flags ? ";" : "", flags, *flags ? " shows it" : "");
    }
    return true;
}
