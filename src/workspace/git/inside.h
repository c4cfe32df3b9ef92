/* Git's configuration inside: the user's name and habits, no credentials, and what is hidden. */
#pragma once

#include "workspace/git/git.h"

/* Call it once every file that is to be hidden is. */
bool git_set_up_inside(struct git *git);
