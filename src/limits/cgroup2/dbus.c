/*
 * libsystemd would have to be loaded by every run, and busctl needs a session bus that servers
 * often lack. The wire format is in the D-Bus specification, under "Marshaling": every value is
 * aligned to its size, a structure to 8, and an array starts with its length in bytes.
 */
#include "limits/cgroup2/dbus.h"

#include <endian.h>

enum { METHOD_CALL = 1, METHOD_ERROR = 3, SIGNAL = 4 };
enum field { FIELD_PATH = 1, FIELD_INTERFACE = 2, FIELD_MEMBER = 3, FIELD_SIGNATURE = 8 };

/* Offsets in the head. */
enum { AT_TYPE = 1, AT_BODY_SIZE = 4, AT_FIELDS_SIZE = 12 };

static void align(struct buffer *out, size_t size)
{
    buffer_add(out, (char[8]){0}, -out->size % size);
}

static void put_number(struct buffer *out, uint32_t number)
{
    align(out, sizeof number);
    buffer_add(out, &number, sizeof number);
}

static void put_string(struct buffer *out, const char *text)
{
    put_number(out, (uint32_t)strlen(text));
    buffer_add(out, text, strlen(text) + 1);
}

static void put_signature(struct buffer *out, const char *types)
{
    buffer_add(out, &(uint8_t){(uint8_t)strlen(types)}, 1);
    buffer_add(out, types, strlen(types) + 1);
}

/* Fills in a length, at `at`, with the number of bytes put since `start`. */
static void set_length(struct buffer *out, size_t at, size_t start)
{
    memcpy(out->bytes + at, &(uint32_t){(uint32_t)(out->size - start)}, sizeof(uint32_t));
}

static void put_field(struct buffer *out, enum field field, const char *type, const char *value)
{
    align(out, 8);
    buffer_add(out, &(uint8_t){field}, 1);
    put_signature(out, type);
    (field == FIELD_SIGNATURE ? put_signature : put_string)(out, value);
}

static void put_header(struct buffer *out)
{
    const char order = BYTE_ORDER == LITTLE_ENDIAN ? 'l' : 'B', flags = 0, version = 1, serial = 1;
    buffer_add(out, (char[]){order, METHOD_CALL, flags, version}, 4);
    put_number(out, 0);
    put_number(out, serial);
    put_number(out, 0);
    put_field(out, FIELD_PATH, "o", "/org/freedesktop/systemd1");
    put_field(out, FIELD_INTERFACE, "s", "org.freedesktop.systemd1.Manager");
    put_field(out, FIELD_MEMBER, "s", "StartTransientUnit");
    put_field(out, FIELD_SIGNATURE, "g", "ssa(sv)a(sa(sv))");
    set_length(out, AT_FIELDS_SIZE, MESSAGE_HEAD_SIZE);
    align(out, 8);
}

static void start_property(struct buffer *out, const char *name, const char *type)
{
    align(out, 8);
    put_string(out, name);
    put_signature(out, type);
}

static void put_properties(struct buffer *out, const struct bounds *bounds)
{
    /* Process 0 is the sender, whatever number it has in the manager's pid namespace. */
    start_property(out, "PIDs", "au");
    put_number(out, sizeof(uint32_t));
    put_number(out, 0);
    start_property(out, "Delegate", "b");
    put_number(out, true);
    start_property(out, "CollectMode", "s");
    put_string(out, "inactive-or-failed");
    for (enum bound bound = 0; bound < BOUND_COUNT; bound++) {
        start_property(out, bound_names[bound].unit_property, "t");
        align(out, 8);
        buffer_add(out, &bounds->most[bound], sizeof bounds->most[bound]);
    }
}

/* An array of structures, empty so far. Returns where its length stands. */
static size_t start_structures(struct buffer *out)
{
    put_number(out, 0);
    size_t length_at = out->size - sizeof(uint32_t);
    align(out, 8);
    return length_at;
}

struct buffer message_start_scope(struct arena *arena, const char *unit,
                                  const struct bounds *bounds)
{
    struct buffer out = {.arena = arena};
    put_header(&out);

    size_t body = out.size;
    put_string(&out, unit);
    put_string(&out, "fail"); /* if a conflicting job is queued */
    size_t length_at = start_structures(&out), properties = out.size;
    put_properties(&out, bounds);
    set_length(&out, length_at, properties);
    start_structures(&out); /* no auxiliary units */
    set_length(&out, AT_BODY_SIZE, body);
    return out;
}

/* The manager runs on this machine, so it writes numbers as we do. */
static uint64_t number_at(const char *message, size_t at)
{
    uint32_t number;
    memcpy(&number, message + at, sizeof number);
    return number;
}

static uint64_t body_start(const char *head)
{
    return MESSAGE_HEAD_SIZE + (number_at(head, AT_FIELDS_SIZE) + 7) / 8 * 8;
}

uint64_t message_size(const char head[MESSAGE_HEAD_SIZE])
{
    return body_start(head) + number_at(head, AT_BODY_SIZE);
}

const char *message_refusal(struct arena *arena, const char *message)
{
    if (message[AT_TYPE] != METHOD_ERROR)
        return NULL;
    /* The body of an error is one string: its length, then its bytes and a NUL. */
    size_t size = number_at(message, AT_BODY_SIZE), length = sizeof(uint32_t);
    if (size <= length)
        return "no reason given";
    return arena_strndup(arena, message + body_start(message) + length, size - length);
}

static bool holds_string(const char *message, const char *text)
{
    return memmem(message, message_size(message), text, strlen(text) + 1) != NULL;
}

bool message_ends_job(const char *message, const char *unit)
{
    return message[AT_TYPE] == SIGNAL && holds_string(message, "JobRemoved") &&
           holds_string(message, unit);
}
