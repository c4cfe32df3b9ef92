/*
 * A linked work tree, a submodule and a .git that is a link keep their data outside the workspace.
 * An earlier run may have written the pointer, so the data is mounted only if it points back.
 */
#pragma once

#include "workspace/git/git.h"

void show_outside_data(struct survey *survey, struct repository *repository);
