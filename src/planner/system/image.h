/* What differs with --image. Every path that is given here is resolved within the image's root. */
#pragma once

#include "plan/builder.h"

/* Checks the options that go with an image, and makes it the root. Does nothing without one. */
bool plan_image(struct planner *planner);

/* In place of the host's /etc. */
void add_image_etc(struct planner *planner);

/* Joins one of hutch's lines to the image's /etc/passwd or /etc/group. */
void add_image_account(struct planner *planner, const char *path, const char *line);

/* In place of the caller's PATH and LANG. `path` has the folders of --path. */
void add_image_variables(struct planner *planner, string_list *path);

/* A mount takes the place of a link at its destination, but follows the image's above it. */
const char *dest_in_image(const struct planner *planner, const char *dest);

/* The S_IFMT bits of what a path leads to, or 0. */
mode_t type_in_image(const struct planner *planner, const char *path);
