/* A key's value: reading it from where the plan says, and making up what stands in for it. */
#pragma once

#include "plan/keys.h"
#include "proxy/span.h"

/* A shorter key could turn up in a message by chance, and so could a shorter stand-in. */
enum { MIN_DISTINCT_SIZE = 16 };

/* Init is born with a copy of the supervisor's memory, so this is wiped at the end of its scope. */
struct key_value {
    struct span span;
    char bytes[MAX_KEY_SIZE + sizeof BYTE_ORDER_MARK "\r\n"];
};

#define scoped_value __attribute__((cleanup(key_value_wipe))) struct key_value
void key_value_wipe(struct key_value *value);

/* `output` has what the key's command printed, if it has one. No error shows the value. */
bool key_value_read(struct key_value *value, const struct key_plan *key, char *const *env,
                    int output, struct error *error);

/*
 * Clients check a key's length and prefix, so it has those. The rest comes from the name alone: a
 * stand-in is no secret, and one that a tool has stored goes on working in later runs.
 */
const char *key_stand_in(struct arena *arena, const char *name, struct span value);
