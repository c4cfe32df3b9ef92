/* Bundles of certificates, as text. Nothing here parses one. */
#pragma once

#include "base/text.h"

/* Appends those in a file with no link in its path. It may hold a private key too, which is wiped.
 */
bool pem_read_certificates(struct buffer *out, const char *path, struct error *error);
