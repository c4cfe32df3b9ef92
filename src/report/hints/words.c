#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/folder.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "report/hints/hints.h"
#include "report/verdict.h"

enum { MAX_PATHS = 64 };

static const char *path_of(struct arena *arena, const struct plan *plan, const char *word)
{
    return path_clean(arena, starts_with(word, "~/") || starts_with(word, "$HOME/")
                                 ? path_join(arena, plan->home, strchr(word, '/') + 1)
                                 : path_join(arena, plan->cwd, word));
}

/* What looks like a path among the words, in shell text too, or after "=" or ":" in an option. */
static string_list paths_in(struct arena *arena, const struct plan *plan, const string_list *argv)
{
    string_list paths = {0};
    each (word, argv) {
        string_list pieces = text_split(arena, *word, " \t\n=:,;&|<>()'\"`");
        each (piece, &pieces)
            if ((strchr(*piece, '/') || strstr(*piece, ".sock")) && paths.count < MAX_PATHS)
                *list_push(arena, &paths) = path_of(arena, plan, *piece);
    }
    return paths;
}

void hint_at_named_paths(const struct plan *plan, const string_list *argv, struct result *result)
{
    scoped_arena arena = {0};
    string_list paths = paths_in(&arena, plan, argv);
    if (plan->hidden.count && !plan->spec->why)
        hint_at_changes(plan, argv, result);
    each (path, &paths) {
        hint_at_special_file(plan, *path, result);
        const char *options = result->exit_code == EXIT_NOT_FOUND && !plan->spec->why
                                  ? options_for_program(&arena, plan, *path)
                                  : NULL;
        if (options)
            result_block(result, WALL_PATH,
                         arena_printf(&arena, "%s needs files that are hidden", *path), options);
    }
}

/* A file that the command has read back, like one that it names twice, was only for its own use. */
static bool is_output(int scratch, const char *name)
{
    struct stat status;
    scoped_fd fd = open_beneath(scratch, name, O_PATH, 0);
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    if (S_ISREG(status.st_mode))
        return status.st_size && nanoseconds_of(status.st_atim) <= nanoseconds_of(status.st_mtim);
    scoped_folder folder;
    return folder_open(&folder, fd, "") && folder_next(&folder);
}

void hint_at_dropped_output(const struct plan *plan, const struct mount *scratch, int fd,
                            const struct table *told, struct result *result)
{
    scoped_arena arena = {0};
    string_list paths = paths_in(&arena, plan, &plan->argv);
    each (path, &paths) {
        const char *name = path_below(*path, scratch->dest);
        size_t mentions = 0, mounts = 0;
        if (!name || !*name || plan_mount_at(plan, *path) != scratch ||
            table_get_above(told, *path))
            continue;
        each (other, &paths)
            mentions += path_within(*other, *path);
        each (mount, &plan->mounts)
            mounts += path_within(mount->dest, *path);
        if (mentions == 1 && !mounts && is_output(fd, name))
            result_note(result,
                        "%s was written to the sandbox's own %s, and is gone. To keep it, write it "
                        "in the workspace or in a folder that --rw shows.",
                        text_quote(&arena, *path), scratch->dest);
    }
}
