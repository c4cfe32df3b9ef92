/* What the files of `hutch draft` share. */
#pragma once

#include "report/report.h"
#include "store/draft/changes.h"

/* `hutch draft apply` found conflicts. */
enum { EXIT_CONFLICT = 1 };

struct draft_request {
    struct arena *arena;
    struct invocation invocation;
    struct plan plan;
    const char *name;
    string_list paths; /* relative to the workspace */
    bool is_owner;     /* since owner_assume */
    int exit_code;     /* unless it fails */
    struct error error;
};

struct applied {
    string_list paths, conflicts;
    string_list held; /* the paths to name */
    size_t ignored, remaining;
    bool dropped;
};

/* tools.c. These run git, or diff, in a sandbox. */

/* Marks the ordinary changes that the host's ignore rules cover. */
bool find_ignored(struct draft_request *request, struct changes *changes);

/* Gives the selected changes their hunks. */
bool find_hunks(struct draft_request *request, struct changes *changes, struct view *view);

/* json.c */

json_t *json_of_changes(const struct draft_request *request, const struct changes *changes);
json_t *json_of_applied(const struct draft_request *request, const struct applied *applied);
