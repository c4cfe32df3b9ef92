#pragma once

#include "base/text.h"

extern const char base64_digits[];

void base64_encode(struct buffer *out, const char *bytes, size_t size);

/* Takes only digits, without the padding. */
void base64_decode(struct buffer *out, const char *digits, size_t count);
