/* A clone's configuration often has a token, in a remote's URL or in a header that CI added. */
#pragma once

#include "workspace/git/git.h"

/* If the repository's configuration has credentials, shows a copy without them in its place. */
void hide_git_tokens(struct survey *survey, const struct repository *repository);
