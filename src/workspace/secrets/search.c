/* The search for secrets that every run makes: level by level, and only so far. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/folder.h"
#include "base/path.h"
#include "workspace/git/survey.h"

/* Opening a folder costs as much as reading this many entries. */
enum { EFFORT_TO_OPEN = 24 };

struct search {
    struct planner *planner;
    struct git_survey *survey;
    int workspace;
    size_t visited, next_remembered;
};

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void add_name(struct buffer *names, char kind, const char *name)
{
    buffer_add(names, &kind, 1);
    buffer_add(names, name, strlen(name) + 1);
}

static void add_subfolders(struct buffer *names, string_list *subfolders)
{
    if (subfolders->count)
        qsort(subfolders->items, subfolders->count, sizeof *subfolders->items, by_text);
    for (size_t i = 0; i < subfolders->count && i < SEARCH_FOLDERS; i++)
        add_name(names, NAME_FOLDER, subfolders->items[i]);
}

static const struct folder_record *read_folder(struct search *search, const char *path, int depth)
{
    struct git_survey *survey = search->survey;
    struct arena *arena = search->planner->arena;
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
            add_name(&names, NAME_DOT, name);
        if (depth > 0 && same(name, ".git"))
            add_name(&names, NAME_REPOSITORY, name);
        if (entry->d_type != DT_DIR && is_secret_name(&survey->names, name))
            add_name(&names, NAME_SECRET, name);
        if (entry->d_type == DT_DIR && !stop && !name_set_has(&survey->names.skip, name))
            *list_push(arena, &subfolders) = arena_strdup(arena, name);
    }
    subfolders.count = stop ? 0 : subfolders.count;
    add_subfolders(&names, &subfolders);

    struct folder_record *folder = arena_alloc(arena, sizeof *folder);
    folder->path = arena_strdup(arena, path);
    folder->stamp = settled ? stamp_of(&status) : (struct stamp){0};
    folder->subfolder_count = subfolders.count;
    folder->names = (struct reader){buffer_text(&names), buffer_text(&names) + names.size};
    survey->effort += settled ? effort : 0;
    return listing.failed ? NULL : folder;
}

/* Folders are mostly met in the order in which they were stored. */
static const struct folder_record *recall_folder(struct search *search, const char *path)
{
    const folder_list *folders = &search->survey->remembered.folders;
    for (size_t i = 0; i < folders->count; i++) {
        size_t at = (search->next_remembered + i) % folders->count;
        const struct folder_record *known = folders->items[at];
        if (!same(known->path, path))
            continue;
        search->next_remembered = at + 1;
        struct stamp now = stamp_at(search->workspace, path[0] ? path : ".");
        return now.inode && stamp_same(known->stamp, now) ? known : NULL;
    }
    return NULL;
}

static void add_path(struct search *search, string_list *list, const char *dir, const char *name)
{
    struct arena *arena = search->planner->arena;
    *list_push(arena, list) =
        path_join(arena, path_join(arena, search->survey->workspace, dir), name);
}

/* A folder of the caller's own that cannot be read is one chmod away from open. */
static bool cannot_read(struct search *search, const char *path)
{
    struct stat status;
    if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
        return true;
    if (errno != EACCES || !path[0])
        return fail_errno(search->planner->error, "search %s/%s for secrets",
                          search->survey->workspace, path);
    if (fstatat(search->workspace, path, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        status.st_uid == search->planner->plan->identity.host_uid)
        add_path(search, &search->survey->closed, path, "");
    return true;
}

static bool visit(struct search *search, const char *path, int depth)
{
    struct git_survey *survey = search->survey;
    const struct folder_record *folder = recall_folder(search, path);
    search->visited++;
    if (!folder && !(folder = read_folder(search, path, depth)))
        return cannot_read(search, path);
    *list_push(search->planner->arena, &survey->learnt.folders) = folder;

    for (struct reader names = folder->names; reader_left(&names);) {
        uint64_t kind = take_number(&names, 1);
        const char *name = take_text(&names);
        if (kind == NAME_FOLDER)
            break;
        if (kind == NAME_DOT)
            *list_push(search->planner->arena, &survey->dot_names) = name;
        else
            add_path(search, kind == NAME_SECRET ? &survey->secrets : &survey->nested, path, name);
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

/* Small families go first, so that a thousand generated folders do not crowd out services/api. */
static bool visit_levels(struct search *search)
{
    struct memory *learnt = &search->survey->learnt;
    size_t start = 0;
    if (!visit(search, "", 0))
        return false;
    for (int depth = 1; depth <= SEARCH_DEPTH && search->visited < SEARCH_FOLDERS; depth++) {
        folder_list parents = {0};
        for (; start < learnt->folders.count; start++)
            if (learnt->folders.items[start]->subfolder_count)
                *list_push(search->planner->arena, &parents) = learnt->folders.items[start];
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
    struct git_survey *survey = search->survey;
    struct arena *arena = search->planner->arena;
    const char *path = path_join(arena, survey->workspace, name);
    bool repository = same(path_name(name), ".git");
    string_list *list = repository ? &survey->nested : &survey->secrets;
    if (list_has(list, path) || (!repository && !is_secret_name(&survey->names, path_name(name))))
        return;

    const char *reached = path;
    int fd;
    while ((fd = open_direct(AT_FDCWD, reached, O_PATH | O_NOFOLLOW, 0)) < 0 && errno == EACCES)
        reached = path_parent(arena, reached);
    if (fd < 0)
        check_failure(search->planner, reached);
    if (fd >= 0 && reached != path)
        list = &survey->closed;
    if (fd >= 0 && !list_has(list, reached))
        *list_push(arena, list) = reached;
    fd_close(&fd);
}

bool search_workspace(struct planner *planner)
{
    struct git_survey *survey = survey_of(planner);
    scoped_fd workspace = open_direct(AT_FDCWD, survey->workspace, O_PATH | O_DIRECTORY, 0);
    if (workspace < 0)
        return fail_errno(planner->error, "search %s for secrets", survey->workspace);

    struct search search = {planner, survey, workspace};
    if (!visit_levels(&search))
        return false;
    each (name, &survey->remembered.known)
        add_known(&search, *name);
    return true;
}
