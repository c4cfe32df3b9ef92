/* Sizes, times and counts, as people write them. */
#pragma once

#include <stdint.h>

#include "base/arena.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* The place of a word among "a|b|c", in any letter case, or -1. */
int find_choice(const char *choices, const char *word);

/* "256M", "256 MiB", "1.5g", "8000". Sizes are binary, up to 1024T. */
bool parse_size(const char *text, uint64_t *bytes, struct error *error);

/* "30", "30s", "500ms", "2m", "1.5h", "1d". Up to a year. */
bool parse_time(const char *text, uint64_t *milliseconds, struct error *error);

/* "2", "0.5", in thousandths. */
bool parse_cpus(const char *text, uint64_t *millicpus, struct error *error);

/* These write what the functions above read back exactly. */
const char *format_count(struct arena *arena, uint64_t count);
const char *format_size(struct arena *arena, uint64_t bytes);
const char *format_time(struct arena *arena, uint64_t milliseconds);
const char *format_cpus(struct arena *arena, uint64_t millicpus);

/* Rounded, for people: "1.2M". */
const char *format_rough_size(struct arena *arena, uint64_t bytes);
