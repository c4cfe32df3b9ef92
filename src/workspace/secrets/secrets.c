#include "workspace/secrets/secrets.h"

#include <fcntl.h>

#include "base/path.h"

enum { MAX_HIDDEN = 10000 };

bool hide(struct survey *survey, const char *path, const struct path_rule *rule,
          struct origin origin, struct repository *repository, bool tracked)
{
    if (table_get_above(&survey->hidden, path) || !guard_hide(survey->planner, path, rule, origin))
        return true;
    if (survey->plan->hidden.count == MAX_HIDDEN)
        return fail(survey->planner->error,
                    "there are more than %d files to hide, such as %s; hide their folder instead",
                    MAX_HIDDEN, path);

    *list_push(survey->arena, &survey->plan->hidden) = path;
    table_add(survey->arena, &survey->hidden, path);
    if (repository) {
        const char *name = path_below(path, repository->top);
        *list_push(survey->arena, &repository->hidden) = name;
        repository->hides_tracked |= tracked;
        if (!tracked && repository->writable)
            table_add(survey->arena, &repository->untracked, name);
    }
    return true;
}

static const struct index_entry *find_entry(struct survey *survey, struct repository *repository,
                                            const char *path)
{
    const char *name = path_below(path, repository->top);
    return index_entry_at(is_secret_path(&survey->names, name)
                              ? &repository->index.entries
                              : repository_entries(survey->arena, repository),
                          name);
}

static bool is_as_a_job_wrote_it(struct survey *survey, const char *path)
{
    const struct memory *memory = &survey->old_memory;
    if (!memory->written.count)
        return false;
    struct stamp now = stamp_at(AT_FDCWD, path);
    const struct written_file *file = table_get(&memory->written_by_path, path);
    /* Its folder may have been renamed since. */
    for (size_t i = 0; !file && i < memory->written.count; i++)
        file = stamp_same(memory->written.items[i].stamp, now) ? &memory->written.items[i] : NULL;
    if (!file || !stamp_same(file->stamp, now))
        return false;
    *list_push(survey->arena, &survey->new_memory.written) = (struct written_file){path, now};
    return true;
}

/*
 * A secret's name may be a link, and a password manager may serve it as a FIFO. A link that a
 * command has planted must not get a program of the system's hidden.
 */
static bool hide_secret(struct git *git, const char *found)
{
    struct origin origin = own_origin("a secret's name");
    struct survey *survey = git->survey;
    const char *folder = path_parent(survey->arena, found);
    struct walk file = route_find(survey, folder, path_name(found));
    if ((file.type != S_IFREG && file.type != S_IFIFO) ||
        !(path_within(file.path, survey->workspace) || path_within(file.path, folder)) ||
        is_as_a_job_wrote_it(survey, found))
        return true;

    struct repository *repository;
    if (!git_repository_around(git, file.path, &repository))
        return false;
    /*
     * Only its content shows that git has a file. It may have been edited, or be stored encrypted,
     * and a command under --git rw can put any name in the index.
     */
    const struct index_entry *entry = repository ? find_entry(survey, repository, file.path) : NULL;
    if (entry && entry->kind == ENTRY_FILE &&
        entry_matches(entry, repository->index.hash_size, file.path))
        return true;

    if (path_within(found, survey->workspace))
        survey_remember(survey, found);
    if (survey->plan->spec->secrets == SECRETS_SHOW)
        return true;
    if (!hide(survey, file.path, NULL, origin, repository, entry != NULL))
        return false;
    /* Without the link, the next run would not know that its target is a secret. */
    if (file.links.count && table_get_above(&survey->hidden, file.path) && is_open(survey, found))
        guard_freeze(survey->planner, found, origin);
    return true;
}

static void note_too_large(struct survey *survey, const char *root)
{
    bool is_workspace = same(root, survey->workspace);
    const char *pattern = is_workspace ? ".env" : path_join(survey->arena, root, "**/.env");
    survey_note(survey,
                "The search for secret files stopped short of covering %s (its limit is %d "
                "folders). It takes %sfolders with a manifest first; --hide %s finds that name "
                "everywhere.",
                root, SEARCH_FOLDERS, is_workspace ? "the current folder and " : "",
                text_quote(survey->arena, pattern));
}

bool hide_secrets(struct git *git, const struct found *found)
{
    struct survey *survey = git->survey;
    if (!hide_by_patterns(git))
        return false;
    if (survey->plan->spec->secrets == SECRETS_HIDE) {
        struct origin closed = own_origin("a folder that cannot be searched for secrets");
        each (dir, &found->closed)
            if (!hide(survey, *dir, NULL, closed, NULL, false))
                return false;
        each (root, &found->too_large)
            note_too_large(survey, *root);
    }
    each (path, &found->secrets)
        if (!hide_secret(git, *path))
            return false;
    return true;
}
