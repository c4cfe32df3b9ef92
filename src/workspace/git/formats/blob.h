/* The name that git gives to a file's content. */
#pragma once

#include "workspace/git/formats/index.h"

/* SHA-1 will do: it has collisions, but nobody can match content that they have not seen. */
void blob_hash(const char *bytes, size_t size, unsigned char hash[SHA1_SIZE]);
