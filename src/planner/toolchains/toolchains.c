/*
 * Finds the toolchains that the caller's PATH and the workspace's virtualenv lead to.
 *
 * The caller's PATH is trusted, and may lead anywhere that is narrow enough to show. What a sandbox
 * could have written (a link or a pyvenv.cfg in the workspace) is not: it can only choose among the
 * roots in profiles/toolchains.list.
 */
#include "planner/toolchains/toolchains.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "spec/links.h"

enum { MAX_LINKS = 40 };

enum trust { UNTRUSTED, TRUSTED };

/* These are on every PATH and belong to no toolchain, so they are not looked at. */
static bool is_standard(const char *folder)
{
    static const char *const standard[] = {
        "/usr/bin",        "/bin",       "/usr/local/bin",   "/usr/sbin",         "/sbin",
        "/usr/local/sbin", "/usr/games", "/usr/local/games", "/etc/alternatives",
    };
    for (size_t i = 0; i < COUNT(standard); i++)
        if (same(folder, standard[i]))
            return true;
    return false;
}

/* Windows' drives, which WSL puts on the PATH by the dozen, are slow and hold nothing that runs. */
static bool is_foreign(const struct planner *planner, const char *folder)
{
    return starts_with(folder, "/mnt/") && env_get(planner->plan->caller.env, "WSL_DISTRO_NAME") &&
           fnmatch("/mnt/[a-z]", folder, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}

static const char *ancestor_at(struct arena *arena, const char *path, size_t depth)
{
    while (path_depth(path) > depth)
        path = path_parent(arena, path);
    return path;
}

static void list_roots(struct search *search)
{
    each (toolchain, &search->toolchains) {
        string_list roots = words_of(search, toolchain, "root");
        each (word, &roots) {
            const char *root = place_of(search, "/", *word);
            if (root)
                *list_push(search->arena, &search->roots) = (struct choice){toolchain, root};
        }
    }
}

static void select_known(struct search *search, const char *folder)
{
    if (!search->roots.count)
        list_roots(search);
    each (known, &search->roots)
        if (strchr(known->root, '*')
                ? fnmatch(known->root, folder, FNM_PATHNAME | FNM_LEADING_DIR) == 0
                : path_within(folder, known->root))
            select_toolchain(search, known->toolchain,
                             ancestor_at(search->arena, folder, path_depth(known->root)), false);
}

/* The root of this toolchain that `folder` seems to belong to, or NULL. */
static const char *guess_root(struct search *search, const struct toolchain *toolchain,
                              const char *folder)
{
    const char *under = word_of(search, toolchain, "under");
    if (under && path_within(folder, under) && !same(folder, under))
        return ancestor_at(search->arena, folder, path_depth(under) + 1);

    const char *prefix = path_parent(search->arena, folder);
    if (!ends_with(folder, "bin") || path_within(search->plan->home, prefix))
        return NULL;
    string_list markers = words_of(search, toolchain, "marker");
    each (marker, &markers)
        if (access(path_join(search->arena, prefix, *marker), F_OK) == 0)
            return prefix;
    return NULL;
}

static void select_guessed(struct search *search, const char *folder)
{
    each (toolchain, &search->toolchains) {
        if (is_settled(search->planner, folder))
            return;
        const char *root = guess_root(search, toolchain, folder);
        if (root)
            select_toolchain(search, toolchain, root, true);
    }
}

/* Selects what a folder of programs belongs to. Gives its real path, or NULL if it has none. */
static const char *follow_folder(struct search *search, const char *folder, enum trust trust)
{
    if (is_standard(folder))
        return folder;
    bool is_folder;
    const char *real = find_real(search, folder, &is_folder);
    if (!real || !is_folder)
        return NULL;

    select_known(search, folder);
    if (!same(real, folder))
        select_known(search, real);
    if (trust == TRUSTED && !is_tainted(search->planner, real)) {
        select_guessed(search, real);
        select_guessed(search, folder);
    }
    return real;
}

/* The distribution's own links stay within the system, except for its alternatives. */
static bool is_packaged(const char *link, const char *target)
{
    return !path_within(link, "/usr/local") && path_within(target, "/usr") &&
           !path_within(target, "/usr/local") &&
           (path_within(link, "/usr") || !path_within(target, "/usr/bin"));
}

/* A virtualenv may still be active from another workspace, where earlier runs could write. */
static bool may_be_planted(const struct search *search, const char *folder, const char *name)
{
    return is_tainted(search->planner, folder) ||
           (!is_standard(folder) && written_folder_of(search->arena, search->plan->caller.state_dir,
                                                      path_join(search->arena, folder, name)));
}

/* Follows a program in a real folder from link to link. False if there is no such program. */
static bool follow_program(struct search *search, const char *folder, const char *name,
                           enum trust trust)
{
    for (int links = 0; links < MAX_LINKS; links++) {
        const char *link = path_join(search->arena, folder, name);
        const char *text = read_link(search->arena, AT_FDCWD, link);
        if (!text)
            return links || errno == EINVAL;
        const char *target = path_clean(search->arena, path_join(search->arena, folder, text));
        if (is_packaged(link, target))
            break;
        if (trust == TRUSTED && may_be_planted(search, folder, name))
            trust = UNTRUSTED;

        name = path_name(target);
        folder = follow_folder(search, path_parent(search->arena, target), trust);
        if (!folder)
            break;
        if (trust == TRUSTED && !is_settled(search->planner, target))
            select_path(search, target, NULL,
                        (struct origin){ORIGIN_TOOLCHAIN, "--toolchains auto (PATH)"});
    }
    return true;
}

static void follow_venv(struct search *search, const char *venv, enum trust trust)
{
    struct planner *planner = search->planner;
    if (!table_add(search->arena, &search->venvs, venv))
        return;
    const char *home = venv_home(search->arena, venv);
    if (!home)
        return;
    if (is_tainted(planner, venv))
        *list_push(search->arena, &planner->venvs) = venv;
    const char *bin = follow_folder(search, path_join(search->arena, venv, "bin"), trust);
    if (!bin)
        return;
    if (trust == TRUSTED &&
        (is_tainted(planner, bin) || may_be_planted(search, venv, "pyvenv.cfg")))
        trust = UNTRUSTED;
    follow_program(search, bin, "python", trust);
    if (*home)
        follow_folder(search, home, trust);
}

static void follow_path(struct search *search)
{
    const char *path = plan_getenv(search->plan, "PATH");
    string_list entries = text_split(search->arena, path ? path : "", ":");
    each (entry, &entries) {
        const char *folder = path_clean(search->arena, *entry);
        if (**entry != '/' || is_foreign(search->planner, folder) ||
            list_has(&search->folders, folder))
            continue;
        const char *real = follow_folder(search, folder, TRUSTED);
        if (!real)
            continue;
        *list_push(search->arena, &search->folders) = real;
        if (!is_settled(search->planner, real) || !is_settled(search->planner, folder))
            select_toolchain(search, &search->toolchains.items[search->toolchains.count - 1],
                             folder, true);
        if (!is_standard(real))
            follow_venv(search, path_parent(search->arena, real), TRUSTED);
    }
}

static bool follow_on_path(struct search *search, const char *program)
{
    each (folder, &search->folders) {
        /* Where both exist they are one folder, or else /bin has no toolchains. */
        bool repeat = same(*folder, "/bin") && list_has(&search->folders, "/usr/bin");
        if (!repeat && !ends_with(*folder, "/sbin") &&
            follow_program(search, *folder, program, TRUSTED))
            return true;
    }
    return false;
}

/* Chooses each entry that is for this program or file, at the first root that names a path. */
static void select_for(struct search *search, const char *sign)
{
    each (toolchain, &search->toolchains) {
        if (!list_has(&toolchain->signs, sign))
            continue;
        string_list roots = words_of(search, toolchain, "root");
        const char *root = NULL;
        each (word, &roots)
            root = root ?: place_of(search, "/", *word);
        if (root)
            select_toolchain(search, toolchain, root, false);
    }
}

/* A command that is named by its path is not on the PATH: it too can only choose a known root. */
static void follow_command(struct search *search, const char *command)
{
    struct arena *arena = search->arena;
    if (!strchr(command, '/')) {
        follow_on_path(search, command);
        return;
    }
    command = path_clean(arena, path_join(arena, search->plan->caller.cwd, command));
    const char *folder = follow_folder(search, path_parent(arena, command), UNTRUSTED);
    if (!folder || is_standard(folder))
        return;
    follow_program(search, folder, path_name(command), UNTRUSTED);
    follow_venv(search, path_parent(arena, folder), UNTRUSTED);
    select_for(search, path_name(command));
}

string_list project_folders(const struct plan *plan, struct arena *arena)
{
    string_list folders = {0};
    const char *top = plan->workspace, *cwd = plan->caller.cwd;
    for (const char *folder = top && path_within(cwd, top) ? cwd : top; folder;
         folder = same(folder, top) ? NULL : path_parent(arena, folder))
        *list_push(arena, &folders) = folder;
    return folders;
}

/* The places where tools look for a project's virtualenv. */
static string_list usual_venvs(const struct plan *plan, struct arena *arena)
{
    string_list projects = project_folders(plan, arena), venvs = {0};
    each (project, &projects) {
        *list_push(arena, &venvs) = path_join(arena, *project, ".venv");
        *list_push(arena, &venvs) = path_join(arena, *project, "venv");
    }
    return venvs;
}

static void pass_active_venv(struct search *search)
{
    const char *venv = place_of(search, "/", "$VIRTUAL_ENV");
    if (venv && is_settled(search->planner, path_join(search->arena, venv, "bin")))
        plan_setenv(search->plan, search->arena, "VIRTUAL_ENV", venv,
                    "--toolchains auto (virtualenv)");
}

bool plan_toolchains(struct planner *planner)
{
    const struct spec *spec = planner->spec;
    string_list venvs = usual_venvs(planner->plan, planner->arena);
    if (spec->toolchains == TOOLCHAINS_NONE)
        planner->venvs = venvs;
    if (spec->toolchains == TOOLCHAINS_NONE && spec->downloads == DOWNLOADS_RO)
        return true;

    struct search search = {planner, planner->plan, planner->arena};
    read_toolchains(&search);
    follow_path(&search);
    static const char *const programs[] = {"python3", "node", "cargo", "go", "java", "uv", "pnpm"};
    for (size_t i = 0; i < COUNT(programs); i++)
        if (follow_on_path(&search, programs[i]))
            select_for(&search, programs[i]);
    const char *top = planner->plan->workspace;
    if (top && access(path_join(search.arena, top, "pnpm-lock.yaml"), F_OK) == 0)
        select_for(&search, "pnpm-lock.yaml");
    if (spec->toolchains == TOOLCHAINS_AUTO) {
        if (planner->plan->context->command.words.count)
            follow_command(&search, planner->plan->context->command.words.items[0]);
        string_list startup = text_split(search.arena, spec->startup ?: "", " \t;");
        if (startup.count)
            follow_command(&search, startup.items[0]);
        each (venv, &venvs)
            follow_venv(&search, *venv, UNTRUSTED);
        pass_active_venv(&search);
        show_selection(&search);
    }
    plan_downloads(&search);
    each (choice, &search.choices) {
        if (choice->exists && spec->toolchains == TOOLCHAINS_AUTO)
            hide_credentials(&search, choice);
        if (list_has(&choice->toolchain->signs, "pnpm"))
            pin_pnpm_store(&search, choice);
    }
    return true;
}
