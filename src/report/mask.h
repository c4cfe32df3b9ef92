/* A caller's shell may have written a key into hutch's arguments. No record may repeat it. */
#pragma once

#include <jansson.h>

#include "spec/result.h"

/* Puts "(the key NAME)" in place of each key of the spec's that a variable or a file holds. */
const char *mask_keys(struct arena *arena, const struct spec *spec, const char *text);

/* The same for every string in `json`, which is returned. */
json_t *mask_keys_in_json(const struct spec *spec, json_t *json);

/* The same for hutch's own words in a result. */
void mask_keys_in_result(const struct spec *spec, struct result *result);

/* Whether some key is known only to a command, and so cannot be looked for. */
bool has_key_from_command(const struct spec *spec);
