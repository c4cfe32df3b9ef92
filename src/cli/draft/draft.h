/* What the files of `hutch draft` share. */
#pragma once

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
    struct error error;
};

/* One line of `hutch draft list`. */
struct listing {
    const char *name, *error;
    enum draft_method method;
    time_t created;
    bool in_use;
    uint64_t bytes;
    size_t changes, ignored;
};
typedef LIST(struct listing) listing_list;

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

/* json.c. Each gives one line. */

const char *json_of_listings(const struct draft_request *request, const listing_list *listings);
const char *json_of_changes(const struct draft_request *request, const struct changes *changes);
const char *json_of_applied(const struct draft_request *request, const struct applied *applied);
const char *json_of_discard(const struct draft_request *request);
const char *json_of_error(const struct draft_request *request);
