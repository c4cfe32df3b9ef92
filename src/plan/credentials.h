/* Places with credentials. None is a workspace, is suggested, or is shown with a toolchain. */
#pragma once

#include "plan/plan.h"

/* All paths are clean and absolute. These compare names, and never touch the file system. */

/* Whether `path` is such a place or lies in one. */
bool is_credential(struct arena *arena, const struct caller *caller, const char *path);

/* Whether `path` is such a place, lies in one, or is a folder in which one is usually found. */
bool exposes_credential(struct arena *arena, const struct caller *caller, const char *path);

/* Like is_credential, for another list in profiles/ that is written the same way. */
bool is_listed_place(struct arena *arena, const char *list, const struct caller *caller,
                     const char *path);

/* The places of the caller and the system, for whoever wants to know where their links lead. */
string_list credential_places(struct arena *arena, const struct caller *caller);

/* "~/..." or "$NAME/..." as a path; NULL unless the variable names one. Else `pattern` itself. */
const char *expand_place(struct arena *arena, char *const *env, const char *home,
                         const char *pattern);
