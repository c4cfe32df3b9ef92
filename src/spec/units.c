#include "spec/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "base/text.h"
#include "spec/typed.h"

struct unit {
    const char *names; /* as for find_choice */
    uint64_t factor;
};

struct quantity {
    const char *noun, *examples, *largest;
    uint64_t maximum;
    struct unit units[7];
};

static const struct quantity sizes = {
    "size",
    "256M or 1.5G",
    "1024T",
    UINT64_C(1) << 50,
    {{"|b|byte|bytes", 1},
     {"k|kb|ki|kib", KIB},
     {"m|mb|mi|mib", MIB},
     {"g|gb|gi|gib", GIB},
     {"t|tb|ti|tib", GIB << 10}},
};

static const struct quantity times = {
    "time",
    "30s, 500ms, 2m or 1.5h",
    "365d",
    UINT64_C(365) * 86400 * 1000,
    {{"ms|msec", 1},
     {"|s|sec|secs|second|seconds", 1000},
     {"m|min|mins|minute|minutes", 60000},
     {"h|hr|hour|hours", 3600000},
     {"d|day|days", 86400000}},
};

static const struct quantity cpus = {"number of cpus", "2 or 0.5", "8192", 8192000, {{"", 1000}}};

int find_choice(const char *choices, const char *word)
{
    size_t wanted = strlen(word);
    for (int index = 0;; index++) {
        size_t size = strcspn(choices, "|");
        if (size == wanted && strncasecmp(choices, word, size) == 0)
            return index;
        if (!choices[size])
            return -1;
        choices += size + 1;
    }
}

static bool parse(const struct quantity *quantity, const char *text, uint64_t *value,
                  struct error *error)
{
    enum { MAX_DIGITS = 18 };
    unsigned __int128 number = 0, scale = 1;
    size_t digits = 0;
    const char *at = text, *point = NULL;
    for (; isdigit((unsigned char)*at) || (*at == '.' && !point); at++) {
        if (*at == '.') {
            point = at;
        } else if (++digits <= MAX_DIGITS) {
            number = number * 10 + (unsigned)(*at - '0');
            scale *= point ? 10 : 1;
        }
    }
    bool has_comma = digits && *at == ',' && isdigit((unsigned char)at[1]);
    if (has_comma && (point || strpbrk(at + 1, ",.")))
        return fail(error, "write '%s' with no separators between thousands", text);
    if (has_comma)
        return fail(error, "'%s' is ambiguous: write %.*s.%s or %.*s%s", text, (int)(at - text),
                    text, at + 1, (int)(at - text), text, at + 1);

    const struct unit *unit = quantity->units;
    while (unit->names && find_choice(unit->names, skip_spaces(at)) < 0)
        unit++;
    if (!digits || !unit->names)
        return fail(error, "'%s' is not a %s; write one like %s", text, quantity->noun,
                    quantity->examples);
    if (digits > MAX_DIGITS)
        return fail(error, "'%s' has more than %d digits", text, MAX_DIGITS);
    /* Rounded up, so that only 0 itself reads as 0. */
    number = (number * unit->factor + scale - 1) / scale;
    if (number > quantity->maximum)
        return fail(error, "'%s' is more than the largest %s, %s", text, quantity->noun,
                    quantity->largest);
    *value = (uint64_t)number;
    return true;
}

bool parse_size(const char *text, uint64_t *bytes, struct error *error)
{
    return parse(&sizes, text, bytes, error);
}

bool parse_time(const char *text, uint64_t *milliseconds, struct error *error)
{
    return parse(&times, text, milliseconds, error);
}

bool parse_cpus(const char *text, uint64_t *millicpus, struct error *error)
{
    return parse(&cpus, text, millicpus, error);
}

const char *format_count(struct arena *arena, uint64_t count)
{
    return arena_printf(arena, "%" PRIu64, count);
}

const char *format_size(struct arena *arena, uint64_t bytes)
{
    int power = 0;
    for (; bytes && bytes % KIB == 0 && power < 4; power++)
        bytes /= KIB;
    return arena_printf(arena, "%" PRIu64 "%.*s", bytes, power > 0, &" KMGT"[power]);
}

const char *format_rough_size(struct arena *arena, uint64_t bytes)
{
    double size = (double)bytes;
    int power = 0;
    for (; size >= 1000 && power < 4; power++)
        size /= KIB;
    return arena_printf(arena, "%.*f%c", power && size < 10, size, "BKMGT"[power]);
}

const char *format_time(struct arena *arena, uint64_t milliseconds)
{
    if (milliseconds && milliseconds % 3600000 == 0)
        return arena_printf(arena, "%" PRIu64 "h", milliseconds / 3600000);
    if (milliseconds > 120000 && milliseconds % 60000 == 0)
        return arena_printf(arena, "%" PRIu64 "m", milliseconds / 60000);
    if (milliseconds % 1000 == 0)
        return arena_printf(arena, "%" PRIu64 "s", milliseconds / 1000);
    return arena_printf(arena, "%" PRIu64 "ms", milliseconds);
}

const char *format_cpus(struct arena *arena, uint64_t millicpus)
{
    return arena_printf(arena, "%.7g", (double)millicpus / 1000);
}
