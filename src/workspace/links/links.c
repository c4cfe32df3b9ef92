/*
 * Searching 100,000 files takes far longer than a run. So hutch records the stamps of a few
 * witnesses for each folder that had no links, and searches it again only when one has changed.
 */
#include "workspace/links/links.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "spec/places.h"
#include "spec/units.h"
#include "workspace/links/copy.h"
#include "workspace/survey.h"

/* After it, each folder has its path, a size of 4 bytes, and that many of paths and stamps. */
static const char first_line[] = "hutch hard links 1\n";

struct record {
    const char *folder;
    struct reader witnesses;
};
typedef LIST(struct record) record_list;

static const char *record_file(const struct plan *plan, struct arena *arena)
{
    const char *state = plan->caller.state_dir;
    return path_join(arena,
                     plan->workspace ? place_workspace_state(arena, state, plan->workspace) : state,
                     "unshared");
}

/* What is missing or damaged only means that the folders are searched again. */
static record_list load_records(const struct plan *plan, struct arena *arena)
{
    enum { LARGEST = 16 << 20 };
    record_list records = {0};
    struct stamp stamp;
    const char *bytes = read_stamped(arena, record_file(plan, arena), LARGEST, &stamp);
    if (!bytes)
        return records;
    struct reader in = {bytes, bytes + stamp.size};
    for (bool is_ours = same(take_text(&in), first_line); is_ours && reader_left(&in);) {
        struct record *record = list_push(arena, &records);
        record->folder = take_text(&in);
        record->witnesses = take_bytes(&in, take_number(&in, 4));
    }
    return in.failed ? (record_list){0} : records;
}

static bool is_unchanged(const struct record *record)
{
    struct reader in = record->witnesses;
    do {
        const char *path = take_text(&in);
        struct stamp stamp;
        take_into(&in, &stamp, sizeof stamp);
        if (in.failed || !stamp_same(stamp, stamp_at(AT_FDCWD, path)))
            return false;
    } while (reader_left(&in));
    return true;
}

/* Planning. */

static void add_if_open(struct survey *survey, string_list *folders, const char *base,
                        const char *name)
{
    if (!is_changed_for_good(survey, path_join(survey->arena, base, name)))
        return;
    struct walk found = route_find(survey, base, name);
    if (found.type == S_IFDIR && is_changed_for_good(survey, found.path))
        *list_push(survey->arena, folders) = found.path;
}

/* The search for secrets reports no packages in these. */
static void add_from_rule(struct survey *survey, string_list *folders, const char *path)
{
    struct arena *arena = survey->arena;
    if (strstr(path, "/node_modules") || strstr(path, "/site-packages") ||
        may_exist(path_join(arena, path, "pyvenv.cfg")) ||
        may_exist(path_join(arena, path, "conda-meta"))) {
        add_if_open(survey, folders, path, "");
    } else if (!path_within(path, survey->workspace)) {
        add_if_open(survey, folders, path, "node_modules");
        add_if_open(survey, folders, path, ".venv");
    }
}

void plan_hard_links(struct survey *survey, const string_list *packages, const string_list *nested)
{
    struct arena *arena = survey->arena;
    string_list folders = {0};
    each (folder, packages)
        if (is_changed_for_good(survey, *folder))
            *list_push(arena, &folders) = *folder;
    each (rule, &survey->planner->rules)
        if (rule->rule->access == ACCESS_RW)
            add_from_rule(survey, &folders, rule->path);
    each (data, nested)
        add_if_open(survey, &folders, *data, "objects");
    each (repository, &survey->plan->git->repositories) {
        add_if_open(survey, &folders, (*repository)->common, "objects");
        add_if_open(survey, &folders, (*repository)->common, "lfs/objects");
    }
    if (!folders.count)
        return;

    record_list records = load_records(survey->plan, arena);
    struct table by_folder = {0}, seen = {0};
    each (record, &records)
        table_put(arena, &by_folder, record->folder, record);
    each (folder, &folders) {
        const struct record *record = table_get(&by_folder, *folder);
        if (table_add(arena, &seen, *folder) && !(record && is_unchanged(record)))
            *list_push(arena, &survey->plan->git->maybe_linked) = *folder;
    }
}

/* In the helper. */

static void add_folder(struct buffer *out, const char *folder, const void *witnesses, size_t size)
{
    buffer_add(out, folder, strlen(folder) + 1);
    buffer_add(out, &(uint32_t){htobe32((uint32_t)size)}, 4);
    buffer_add(out, witnesses, size);
}

static void add_scan(struct buffer *out, const char *folder, const struct scan *scan)
{
    struct buffer witnesses = {.arena = out->arena};
    each (witness, &scan->witnesses) {
        if (!stamp_is_settled(witness->stamp))
            return;
        buffer_add(&witnesses, witness->path, strlen(witness->path) + 1);
        buffer_add(&witnesses, &witness->stamp, sizeof witness->stamp);
    }
    add_folder(out, folder, witnesses.bytes, witnesses.size);
}

static bool copy_files(struct unlinking *unlinking, const char *folder, const struct scan *scan,
                       struct arena *arena, struct error *error)
{
    enum { MANY_FILES = 2000, SPARE_MIB = 256 };
    uint64_t bytes = 0;
    each (file, &scan->linked)
        bytes += file->size;
    const char *size = format_rough_size(arena, bytes);
    struct statvfs disk;
    if (statvfs(folder, &disk) == 0 && disk.f_blocks &&
        disk.f_bavail * disk.f_frsize < bytes + SPARE_MIB * MIB)
        return fail(error, "the disk has no room to copy the %s of hard links in %s", size, folder);
    if (unlinking->plan->context->shows_progress &&
        (scan->linked.count > MANY_FILES || bytes > SPARE_MIB * MIB))
        say("copying %s of files in %s that other projects share", size, folder);

    each (file, &scan->linked)
        if (!replace_with_copy(arena, file->path))
            return fail_errno(error, "replace the hard link %s with a copy", file->path);
    unlinking->bytes += bytes;
    return true;
}

static bool clear_folder(struct unlinking *unlinking, const char *folder, struct buffer *out,
                         struct error *error)
{
    enum { MAX_ROUNDS = 8 };
    scoped_arena arena = {0};
    struct scan scan;
    if (!scan_folder(&scan, unlinking->plan, folder, &arena, error))
        return false;
    /* Copying changes the witnesses, so the search after it also spares the next run its own. */
    for (int round = 0; scan.linked.count; round++) {
        snprintf(unlinking->last_folder, sizeof unlinking->last_folder, "%s", folder);
        bool is_copied = round < MAX_ROUNDS
                             ? copy_files(unlinking, folder, &scan, &arena, error)
                             : fail(error, "hard links such as %s keep changing or appearing",
                                    scan.linked.items->path);
        if (!is_copied || !scan_folder(&scan, unlinking->plan, folder, &arena, error))
            return fail_hint(error,
                             "a write there would change other projects; --ro %s prevents that",
                             text_quote(&arena, folder));
    }
    add_scan(out, folder, &scan);
    return true;
}

static bool clear_folders(void *data, struct error *error)
{
    struct unlinking *unlinking = data;
    const struct plan *plan = unlinking->plan;
    scoped_arena arena = {0};
    const char *file = record_file(plan, &arena), *state = path_parent(&arena, file);

    /* Otherwise one run's copy could replace a file that another run's command has written. */
    scoped_fd lock =
        make_directories(AT_FDCWD, state, 0700)
            ? open(arena_printf(&arena, "%s.lock", file), O_RDWR | O_CREAT | O_CLOEXEC, 0600)
            : -1;
    if (lock >= 0)
        flock(lock, LOCK_EX);

    struct buffer out = {.arena = &arena};
    buffer_add(&out, first_line, sizeof first_line);
    record_list records = load_records(plan, &arena);
    each (record, &records)
        if (is_unchanged(record))
            add_folder(&out, record->folder, record->witnesses.at, reader_left(&record->witnesses));
    each (folder, &plan->git->maybe_linked)
        if (!clear_folder(unlinking, *folder, &out, error))
            return false;
    memory_store(file, out.bytes, out.size);
    return true;
}

/* In the supervisor. */

bool hard_links_start(struct unlinking *unlinking, const struct plan *plan, struct error *error)
{
    if (!plan->git->maybe_linked.count)
        return true;
    *unlinking = (struct unlinking){.plan = plan};
    struct helper_task task = {"the search for hard links", clear_folders, unlinking,
                               offsetof(struct unlinking, plan)};
    return helper_start(&unlinking->helper, &task, error);
}

bool hard_links_finish(struct unlinking *unlinking, struct result *result, struct error *error)
{
    if (!helper_wait(&unlinking->helper, error))
        return false;
    /* The command sees no difference. What the user may notice is the room that the copies take. */
    if (unlinking->bytes >= MIB)
        result_note(result,
                    "Replaced %s of hard links with copies, so that no write can change another "
                    "project. The last were in %s.",
                    format_rough_size(result->arena, unlinking->bytes), unlinking->last_folder);
    return true;
}
