/* The two encodings in which passwords travel: that of URLs, and that of Basic authentication. */
#pragma once

#include "base/text.h"
#include "proxy/span.h"

/* Each of the two decoders writes at most `text.size` bytes to `out`, which may be `text` itself.
 */

/* A '%' that starts no escape stands for itself. */
struct span decode_percent(struct span text, char *out);

/* The padding may be missing. `bytes` is NULL if it is not base64. */
struct span decode_base64(struct span text, char *out);

const char *encode_base64(struct arena *arena, struct span bytes);
