/* What the files of `hutch draft` share. */
#pragma once

#include "report/report.h"
#include "store/draft/apply.h"

/* `hutch draft apply` found conflicts. */
enum { EXIT_CONFLICT = 1 };

struct draft_request {
    struct arena *arena;
    struct invocation invocation;
    struct plan plan;
    const char *name;
    string_list paths; /* relative to the workspace */
    bool is_owner;     /* since owner_assume */
    bool is_diff;
    int exit_code; /* unless it fails */
    struct error error;
};

struct applied {
    string_list paths, conflicts;
    string_list held;      /* the paths to name */
    string_list waiting;   /* tied to what is held */
    string_list kept;      /* not deleted, because the draft never saw them */
    string_list too_large; /* replaced, and not kept for an undo */
    string_list replaced;  /* the conflicts that --force writes */
    string_list branches;  /* a line for each of those that is a branch */
    merge_list merges;
    const char *too_deep;
    const char *undo; /* the name under which the replaced files are kept, or NULL */
    mode_t top_mode;
    size_t ignored, remaining, git_conflicts;
    bool dropped;
};

/* draft.c */

bool print_json(struct draft_request *request, json_t *object);
bool open_draft(struct draft_request *request, struct draft *draft, enum draft_use use);

/* Removes what a killed apply left in the workspace. */
bool tidy_workspace(struct draft_request *request, const struct draft *draft);

/* Opens the view, and finds the changes with their classes and moves. */
bool compare(struct draft_request *request, struct draft *draft, struct view *view,
             struct changes *changes);

/* apply.c */

bool apply_draft(struct draft_request *request);
bool undo_apply(struct draft_request *request);

/* tools.c and merge.c. These run git, or diff, in a sandbox. */

/* Marks the ordinary changes that the host's ignore rules cover. */
bool find_ignored(struct draft_request *request, struct changes *changes, struct view *view);

/* Pairs the deleted files that changes_find_moves left over with new ones that are much like them.
 */
bool find_edited_moves(struct draft_request *request, struct changes *changes, struct view *view);

/* Gives the selected changes their hunks. */
bool find_hunks(struct draft_request *request, struct changes *changes, struct view *view);

/* The selected conflicts that can be merged. They no longer count as conflicts. Writes nothing. */
bool find_merges(struct draft_request *request, struct changes *changes, struct view *view,
                 merge_list *merged);

/* json.c */

json_t *json_of_changes(const struct draft_request *request, const struct changes *changes);
json_t *json_of_applied(const struct draft_request *request, const struct applied *applied);
