/* Bundles of certificates, as text. Nothing here parses one. */
#pragma once

#include "base/arena.h"

/* Those in a file with no link in its path, or NULL. A private key beside them is wiped. */
const char *pem_read_certificates(struct arena *arena, const char *path, struct error *error);
