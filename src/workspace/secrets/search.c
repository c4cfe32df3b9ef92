#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/folder.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/secrets/secrets.h"

enum { SEARCH_DEPTH = 3, SEARCH_FOLDERS = 150 };

/* Opening a folder costs as much as reading this many entries. */
enum { EFFORT_TO_OPEN = 24 };

struct search {
    struct survey *survey;
    struct arena *arena;
    struct found *found;
    int workspace;
    size_t visited;
    struct table listed; /* the paths in `found`, as a set */
};

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static const struct folder_record *read_folder(struct search *search, const char *path, int depth)
{
    struct survey *survey = search->survey;
    struct arena *arena = search->arena;
    struct stat status;
    scoped_folder listing;
    if (!folder_open(&listing, search->workspace, path) || fstat(listing.fd, &status) < 0)
        return NULL;
    bool settled = stamp_is_settled(stamp_of(&status)), stop = depth == SEARCH_DEPTH;

    struct buffer names = {.arena = arena};
    string_list subfolders = {0};
    size_t effort = EFFORT_TO_OPEN;
    for (const struct dirent64 *entry; (entry = folder_next(&listing)); effort++) {
        const char *name = entry->d_name;
        stop = stop || (depth > 0 && name_set_has(&survey->names.stop, name));
        if (depth == 0 && name[0] == '.')
            add_record(&names, NAME_DOT, name);
        if (depth > 0 && same(name, ".git"))
            add_record(&names, NAME_REPOSITORY, name);
        if (entry->d_type != DT_DIR && is_secret_name(&survey->names, name))
            add_record(&names, NAME_SECRET, name);
        if (entry->d_type == DT_DIR && !stop && !name_set_has(&survey->names.skip, name))
            *list_push(arena, &subfolders) = arena_strdup(arena, name);
    }
    subfolders.count = stop ? 0 : subfolders.count;
    if (subfolders.count)
        qsort(subfolders.items, subfolders.count, sizeof *subfolders.items, by_text);
    for (size_t i = 0; i < subfolders.count && i < SEARCH_FOLDERS; i++)
        add_record(&names, NAME_FOLDER, subfolders.items[i]);

    struct folder_record *folder = arena_alloc(arena, sizeof *folder);
    folder->path = arena_strdup(arena, path);
    folder->stamp = settled ? stamp_of(&status) : (struct stamp){0};
    folder->subfolder_count = subfolders.count;
    folder->names = (struct reader){buffer_text(&names), buffer_text(&names) + names.size};
    survey->effort += settled ? effort : 0;
    return listing.failed ? NULL : folder;
}

static void add_found(struct search *search, string_list *list, const char *path)
{
    if (table_add(search->arena, &search->listed, path))
        *list_push(search->arena, list) = path;
}

static const char *host_path(struct search *search, const char *dir, const char *name)
{
    return path_join(search->arena, path_join(search->arena, search->survey->workspace, dir), name);
}

/* The command could open a closed folder of the caller's own with chmod. */
static bool cannot_read(struct search *search, const char *path)
{
    struct stat status;
    if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
        return true;
    if (errno != EACCES || !path[0])
        return fail_errno(search->survey->planner->error, "search %s/%s for secrets",
                          search->survey->workspace, path);
    if (fstatat(search->workspace, path, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        status.st_uid == search->survey->plan->identity.host_uid)
        add_found(search, &search->found->closed, host_path(search, path, ""));
    return true;
}

static bool visit(struct search *search, const char *path, int depth)
{
    struct found *found = search->found;
    const struct folder_record *folder =
        table_get(&search->survey->old_memory.folders_by_path, path);
    bool unchanged = folder && folder->stamp.inode &&
                     stamp_same(folder->stamp, stamp_at(search->workspace, path[0] ? path : "."));
    search->visited++;
    if (!unchanged && !(folder = read_folder(search, path, depth)))
        return cannot_read(search, path);
    *list_push(search->arena, &search->survey->new_memory.folders) = folder;

    for (struct reader names = folder->names; reader_left(&names);) {
        uint64_t kind = take_number(&names, 1);
        const char *name = take_text(&names);
        if (kind == NAME_FOLDER)
            break;
        if (kind == NAME_DOT)
            *list_push(search->arena, &found->dot_names) = name;
        else
            add_found(search, kind == NAME_SECRET ? &found->secrets : &found->nested,
                      host_path(search, path, name));
    }
    return true;
}

static bool visit_subfolders(struct search *search, const struct folder_record *parent, int depth)
{
    char path[PATH_MAX];
    size_t start = strlen(parent->path) + (depth > 1);
    stpcpy(stpcpy(path, parent->path), "/");
    for (struct reader names = parent->names;
         reader_left(&names) && search->visited < SEARCH_FOLDERS;) {
        uint64_t kind = take_number(&names, 1);
        const char *name = take_text(&names);
        if (kind != NAME_FOLDER || start + strlen(name) + 2 > sizeof path)
            continue;
        stpcpy(path + start, name);
        if (!visit(search, path, depth))
            return false;
    }
    return true;
}

static int by_subfolders(const void *left, const void *right)
{
    const struct folder_record *first = *(const struct folder_record *const *)left;
    const struct folder_record *second = *(const struct folder_record *const *)right;
    if (first->subfolder_count != second->subfolder_count)
        return first->subfolder_count < second->subfolder_count ? -1 : 1;
    return strcmp(first->path, second->path);
}

/* Folders with few siblings go first, so that generated ones do not crowd out services/api. */
static bool visit_levels(struct search *search)
{
    struct memory *memory = &search->survey->new_memory;
    size_t start = 0;
    if (!visit(search, "", 0))
        return false;
    for (int depth = 1; depth <= SEARCH_DEPTH && search->visited < SEARCH_FOLDERS; depth++) {
        folder_list parents = {0};
        for (; start < memory->folders.count; start++)
            if (memory->folders.items[start]->subfolder_count)
                *list_push(search->arena, &parents) = memory->folders.items[start];
        if (parents.count)
            qsort(parents.items, parents.count, sizeof *parents.items, by_subfolders);
        each (parent, &parents)
            if (!visit_subfolders(search, *parent, depth))
                return false;
    }
    return true;
}

/* What an earlier run found counts even if the search no longer gets there. */
static void add_known(struct search *search, const char *name)
{
    struct found *found = search->found;
    const char *path = host_path(search, "", name), *reached = path;
    bool repository = same(path_name(name), ".git");
    if (table_get(&search->listed, path) ||
        (!repository && !is_secret_name(&search->survey->names, path_name(name))))
        return;

    scoped_fd fd = -1;
    while ((fd = open_direct(AT_FDCWD, reached, O_PATH | O_NOFOLLOW, 0)) < 0 && errno == EACCES)
        reached = path_parent(search->arena, reached);
    if (fd < 0)
        survey_check_errno(search->survey, reached);
    else if (reached == path)
        add_found(search, repository ? &found->nested : &found->secrets, path);
    else {
        /* It is hidden with the closed folder, and must still be known when that opens again. */
        add_found(search, &found->closed, reached);
        survey_remember(search->survey, path);
    }
}

bool search_workspace(struct survey *survey, struct found *found)
{
    scoped_fd workspace = open_direct(AT_FDCWD, survey->workspace, O_PATH | O_DIRECTORY, 0);
    if (workspace < 0)
        return fail_errno(survey->planner->error, "search %s for secrets", survey->workspace);

    struct search search = {survey, survey->arena, found, workspace};
    if (!visit_levels(&search))
        return false;
    each (name, &survey->old_memory.known)
        add_known(&search, *name);
    return true;
}
