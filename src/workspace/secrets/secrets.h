/* Decides what is hidden: whatever --hide matches, and the secrets that git does not have. */
#pragma once

#include "workspace/git/git.h"
#include "workspace/secrets/search.h"

bool hide_secrets(struct git *git, const struct found *found);
