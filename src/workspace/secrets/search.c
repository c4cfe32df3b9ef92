#include "workspace/secrets/search.h"

#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/folder.h"
#include "base/minmax.h"
#include "base/path.h"

enum {
    /* More stay on record than are promised, so that not every removal starts a new search. */
    MAX_RECORDS = SEARCH_FOLDERS + 48,
    /* How many folders are read to choose those from: at first, and by any later run. */
    FIRST_READS = 50000,
    LATER_READS = 5000,
    EFFORT_TO_OPEN = 24, /* opening a folder costs as much as reading this many entries */
    MAX_EFFORT = 4000000,
    RANKS = 64,
};

/* The kinds of name in a folder's record. */
enum {
    NAME_SECRET = 's',
    NAME_REPOSITORY = 'g',
    NAME_PACKAGES = 'p',
    NAME_VENV = 'v',
    NAME_AT_TOP = 't'
};

/* A folder that has no record. */
struct newcomer {
    const char *path;
    uint8_t depth;
    struct folder_record *parent, *record; /* `record` is NULL until it has been read */
};

struct update {
    struct search *search;
    struct searched_tree *tree;
    struct arena *scratch;
    int root;
    size_t effort;
    bool failed, has_lost;
    struct table recorded;                  /* the old records by path; filled on demand */
    LIST(struct newcomer) newcomers[RANKS]; /* by rank */
};

static const char *host_path(const struct update *update, const char *path, const char *name)
{
    struct arena *arena = update->search->arena;
    return path_join(arena, path_join(arena, update->tree->root, path), name);
}

static struct folder_record **find_record(struct update *update, const char *path)
{
    if (!update->recorded.count)
        each (folder, &update->tree->folders)
            if (*folder)
                table_put(update->scratch, &update->recorded, (*folder)->text, folder);
    return table_get(&update->recorded, path);
}

/* What one pass over a folder's entries gathers. */
struct listing {
    struct buffer *text;
    string_list subfolders;
    size_t entries;
    bool is_generated;
    struct folder_record record; /* without its text */
};

static void take_entry(struct update *update, struct listing *listing, const char *folder,
                       const struct dirent64 *entry)
{
    const struct secret_names *names = update->search->names;
    const char *name = entry->d_name;
    bool is_folder = entry->d_type == DT_DIR, is_marker = name_set_has(&names->last, name);
    size_t size = listing->text->size;
    if (!is_folder && is_secret_name(names, folder, name))
        add_record(listing->text, NAME_SECRET, name);
    if (same(name, ".git"))
        add_record(listing->text, NAME_REPOSITORY, name);
    if (is_folder && same(name, "node_modules"))
        add_record(listing->text, NAME_PACKAGES, name);
    if (is_marker && !same(name, "CACHEDIR.TAG"))
        add_record(listing->text, NAME_PACKAGES, "");
    if (is_marker && same(name, "pyvenv.cfg"))
        add_record(listing->text, NAME_VENV, "");
    listing->record.is_first |= listing->text->size > size || name_set_has(&names->first, name);
    listing->is_generated |= is_marker;

    /* A folder such as .aws is there to hold secrets, so it is entered even at the last level. */
    if (is_folder && !name_set_has(&names->skip, name) &&
        (listing->record.depth || (name[0] == '.' && name_set_has(&names->folders, name)))) {
        *list_push(update->scratch, &listing->subfolders) = arena_strdup(update->scratch, name);
        listing->record.subfolders += digest_text(0, name);
    }
}

/* False, with errno set, if it cannot be listed. */
static bool list_folder(struct update *update, struct listing *listing, const char *path)
{
    const char *root = update->tree->root, *workspace = update->search->plan->workspace;
    const char *name = path_name(path[0] ? path : root);
    bool is_top = !path[0] && workspace && same(root, workspace);
    struct stat status;
    scoped_folder folder;
    if (!folder_open(&folder, path[0] ? update->root : AT_FDCWD, path[0] ? path : root) ||
        fstat(folder.fd, &status) < 0)
        return false;
    bool is_settled = stamp_is_settled(stamp_of(&status));

    for (const struct dirent64 *entry; (entry = folder_next(&folder)); listing->entries++) {
        take_entry(update, listing, name, entry);
        if (is_top && listing->entries <= MAX_TOP_NAMES)
            add_record(listing->text, NAME_AT_TOP, entry->d_name);
    }
    if (folder.failed)
        return false;
    update->effort += EFFORT_TO_OPEN + listing->entries;
    if (is_settled) {
        listing->record.stamp = stamp_of(&status);
        update->search->effort += EFFORT_TO_OPEN + listing->entries;
    }
    return true;
}

/* For a folder that could not be listed: whether it is there at all. */
static bool is_still_there(struct update *update, struct listing *listing, const char *path)
{
    const struct plan *plan = update->search->plan;
    const char *root = update->tree->root;
    struct stat status;
    if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
        return false;
    if (errno != EACCES || (!path[0] && plan->workspace && same(root, plan->workspace))) {
        update->failed = true;
        return fail_errno(update->search->error, "search %s for secrets",
                          host_path(update, path, ""));
    }
    if (!path[0] || fstatat(update->root, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    /* The command could open a closed folder of the caller's own with chmod. */
    listing->record.is_closed = listing->record.is_first = status.st_uid == plan->identity.host_uid;
    return true;
}

/*
 * A folder's rank is its parent's and the logarithm of the number of its siblings. So a thousand
 * generated folders do not crowd out services/api.
 */
static void add_newcomers(struct update *update, struct folder_record *parent,
                          const struct listing *listing)
{
    unsigned rank = parent->rank + (listing->is_generated ? RANKS / 2 : 0);
    for (size_t count = listing->subfolders.count; count; count /= 2)
        rank++;
    each (name, &listing->subfolders) {
        const char *path =
            parent->text[0] ? path_join(update->scratch, parent->text, *name) : *name;
        uint8_t depth = parent->depth - (parent->depth && parent->depth != ANY_DEPTH);
        if (name_set_has(&update->search->names->shallow, *name))
            depth = MIN(depth, SHALLOW);
        if (strlen(update->tree->root) + strlen(path) + 2 * NAME_MAX > PATH_MAX)
            parent->is_partial = true;
        else if (!find_record(update, path))
            *list_push(update->scratch, &update->newcomers[MIN(rank, RANKS - 1)]) =
                (struct newcomer){path, depth, parent};
    }
}

/* The folder's new record, or NULL if it is gone. `old` has its place in the tree. */
static struct folder_record *read_folder(struct update *update, const char *path,
                                         struct folder_record old)
{
    struct listing listing = {.text = &(struct buffer){.arena = update->scratch}};
    listing.record = (struct folder_record){.depth = old.depth, .rank = old.rank};
    buffer_add(listing.text, path, strlen(path) + 1);
    if (update->failed ||
        (!list_folder(update, &listing, path) && !is_still_there(update, &listing, path)))
        return NULL;

    struct folder_record *record =
        arena_alloc(update->search->arena, sizeof *record + listing.text->size);
    *record = listing.record;
    record->size = (uint32_t)listing.text->size;
    memcpy(record->text, listing.text->bytes, record->size);
    /* The subfolders that were passed over once are not read again for each new file here. */
    record->is_partial = old.is_partial && old.subfolders == record->subfolders;
    if (!record->is_partial)
        add_newcomers(update, record, &listing);
    return record;
}

/* It may have been moved away for this moment only, which its parent's stamp need not show. */
static void lose_folder(struct update *update, const char *path)
{
    const char *slash = strrchr(path, '/');
    struct folder_record **parent =
        find_record(update, arena_strndup(update->scratch, path, slash ? slash - path : 0));
    if (parent && *parent)
        (*parent)->stamp = (struct stamp){0};
    update->has_lost = true;

    /* Through a link in its place, the folders that were below it would still seem to be there. */
    struct stat status;
    if (fstatat(update->root, path, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode))
        each (folder, &update->tree->folders)
            if (*folder && path_within((*folder)->text, path))
                (*folder)->stamp = (struct stamp){0};
}

/* Leaves NULL in the place of each folder that is gone, and gives the number of the others. */
static size_t read_changed_folders(struct update *update)
{
    size_t count = 0;
    each (folder, &update->tree->folders) {
        const struct folder_record *old = *folder;
        if (!old->stamp.inode && !(*folder = read_folder(update, old->text, *old)))
            lose_folder(update, old->text);
        count += *folder != NULL;
    }
    return count;
}

/* Once folders are gone, there is room for those that were passed over. */
static void read_partial_folders(struct update *update)
{
    each (folder, &update->tree->folders) {
        const struct folder_record *old = *folder;
        if (old && old->is_partial && old->subfolders)
            *folder = read_folder(update, old->text,
                                  (struct folder_record){.depth = old->depth, .rank = old->rank});
    }
}

static void read_newcomers(struct update *update, size_t most)
{
    for (size_t rank = 0; rank < RANKS; rank++) {
        for (size_t i = 0; i < update->newcomers[rank].count; i++) {
            struct newcomer next = update->newcomers[rank].items[i];
            if (!most || update->effort > MAX_EFFORT) {
                next.parent->is_partial = true;
                continue;
            }
            most--;
            next.record = read_folder(update, next.path,
                                      (struct folder_record){.depth = next.depth, .rank = rank});
            if (!next.record)
                next.parent->stamp = (struct stamp){0};
            update->newcomers[rank].items[i] = next;
        }
    }
}

void search_add(struct search *search, string_list *list, const char *path)
{
    if (table_add(search->arena, &search->found->listed, path))
        *list_push(search->arena, list) = path;
}

static void collect(struct update *update, const struct folder_record *folder)
{
    struct search *search = update->search;
    struct found *found = search->found;
    const char *workspace = search->plan->workspace;
    struct reader names = {folder->text, folder->text + folder->size};
    const char *path = take_text(&names);
    if (folder->is_closed)
        search_add(search, &found->closed, host_path(update, path, ""));
    while (reader_left(&names)) {
        uint64_t kind = take_number(&names, 1);
        const char *name = take_text(&names);
        if (kind == NAME_AT_TOP) {
            found->has_more_top_names = found->top_names.count == MAX_TOP_NAMES;
            if (!found->has_more_top_names)
                *list_push(search->arena, &found->top_names) = name;
            continue;
        }
        const char *whole = host_path(update, path, name);
        const char *below = workspace ? path_below(whole, workspace) : NULL;
        if (kind == NAME_SECRET)
            search_add(search, &found->secrets, whole);
        else if (below && kind == NAME_VENV)
            *list_push(search->arena, &found->venvs) = whole;
        else if (below && !same(below, ".git"))
            search_add(search, kind == NAME_PACKAGES ? &found->packages : &found->nested, whole);
    }
}

/*
 * The folders that come first have a limit of their own, and the others get the room that is left.
 * No newcomer takes an old record's place, so a command cannot push a folder out of the search.
 */
static void admit_newcomers(struct update *update)
{
    folder_list *folders = &update->tree->folders;
    size_t kept = 0, firsts = 0;
    each (folder, folders)
        if (*folder) {
            firsts += (*folder)->is_first;
            folders->items[kept++] = *folder;
        }
    folders->count = kept;

    for (size_t turn = 0; turn < 2 * RANKS; turn++) {
        each (next, &update->newcomers[turn % RANKS]) {
            if (!next->record || next->record->is_first != (turn < RANKS))
                continue;
            if ((turn < RANKS ? firsts++ : folders->count) < MAX_RECORDS) {
                *list_push(update->search->arena, folders) = next->record;
            } else {
                next->parent->is_partial = true;
                collect(update, next->record);
            }
        }
    }
}

static bool update_tree(struct update *update)
{
    struct searched_tree *tree = update->tree;
    bool is_new = !tree->folders.count;
    if (is_new) {
        struct folder_record *top = arena_alloc(update->search->arena, sizeof *top + 1);
        top->depth = tree->depth;
        *list_push(update->search->arena, &tree->folders) = top;
    } else if (!find_changed_folders(tree)) {
        return true;
    }

    scoped_fd root = open_direct(AT_FDCWD, tree->root, O_PATH | O_DIRECTORY, 0);
    if (root < 0 && !errno_describes_path(errno))
        return fail_errno(update->search->error, "search %s for secrets", tree->root);
    update->root = root;
    size_t count = root < 0 ? 0 : read_changed_folders(update);
    if (!count || !tree->folders.items[0]) {
        tree->folders.count = 0;
        return !update->failed;
    }
    if (update->has_lost && count <= SEARCH_FOLDERS)
        read_partial_folders(update);
    read_newcomers(update, is_new ? FIRST_READS : LATER_READS);
    admit_newcomers(update);
    return !update->failed;
}

/* A change in the top folder nearly always changes the plan, so that one is checked at once. */
static bool assume_unchanged(struct search *search, const struct searched_tree *tree)
{
    enum { WORTH_ASSUMING = 400 };
    if (!search->may_assume || tree->folders.count < WORTH_ASSUMING ||
        !same(tree->root, search->plan->workspace))
        return false;
    each (folder, &tree->folders)
        if ((*folder)->is_partial || (*folder)->is_closed)
            return false;
    search->has_assumed = stamp_same(tree->folders.items[0]->stamp, stamp_at(AT_FDCWD, tree->root));
    search->effort += search->has_assumed ? 0 : EFFORT_WORTH_SAVING;
    return search->has_assumed;
}

bool search_tree(struct search *search, const char *root, uint8_t depth)
{
    struct searched_tree *tree = NULL;
    each (known, &search->memory->trees) {
        if (known->depth < depth || !same(known->root, root))
            continue;
        if (known->is_used)
            return true;
        tree = known->depth == depth ? known : tree;
    }
    if (!tree)
        *(tree = list_push(search->arena, &search->memory->trees)) =
            (struct searched_tree){root, depth};
    tree->is_used = true;

    scoped_arena scratch = {0};
    struct update update = {search, tree, &scratch};
    if (!assume_unchanged(search, tree) && !update_tree(&update))
        return false;
    bool is_partial = false;
    each (folder, &tree->folders) {
        is_partial |= (*folder)->is_partial;
        if ((*folder)->is_first || !(*folder)->text[0])
            collect(&update, *folder);
    }
    if (is_partial)
        *list_push(search->arena, &search->found->too_large) = root;
    return true;
}
