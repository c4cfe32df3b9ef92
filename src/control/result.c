
#include "base/minmax.h"
#include "base/text.h"
#include "control/control.h"

struct message control_pack_result(struct arena *arena, const char *verb,
                                   const struct result *result)
{
    struct message message = message_new(arena, verb);
    message_add_number(&message, "status", result->status);
    message_add_number(&message, "exit-code", (uint64_t)result->exit_code);
    message_add_number(&message, "signal", (uint64_t)result->signal);
    message_add_number(&message, "duration", (uint64_t)result->duration);
    message_add_number(&message, "cpu-microseconds", (uint64_t)(result->cpu_seconds * 1e6));
    message_add_number(&message, "peak-memory", result->peak_memory);
    message_add(&message, "message", result->message);
    message_add_number(&message, "runsc", result->under_runsc);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        message_add_number(&message, limit_name(limit), result->limits_by[limit]);
    message_add_number(&message, "disk", result->disk_by);
    each (blocked, &result->blocked) {
        message_add(&message, "wall",
                    arena_printf(arena, "%c%s", 'a' + blocked->wall, blocked->detail));
        message_add(&message, "allow-with", blocked->allow_with ?: "");
    }
    each (port, &result->ports)
        message_add_number(&message, "port", (uint64_t)port->host << 16 | port->inside);
    message_add_list(&message, "note", &result->notes);
    message_add_list(&message, "host-reached", &result->hosts_reached);
    message_add_list(&message, "host-refused", &result->hosts_refused);
    message_add_list(&message, "key-use", &result->key_uses);
    return message;
}

void control_unpack_result(const struct message *message, struct result *result)
{
    result->status = (enum status)MIN(message_number(message, "status"), STATUS_NOT_STARTED);
    result->exit_code = (uint8_t)message_number(message, "exit-code");
    result->signal = (uint8_t)message_number(message, "signal");
    result->duration = (int64_t)message_number(message, "duration");
    result->cpu_seconds = (double)message_number(message, "cpu-microseconds") / 1e6;
    result->peak_memory = message_number(message, "peak-memory");
    result->under_runsc = message_number(message, "runsc");
    result->message = arena_strdup(result->arena, message_get(message, "message") ?: "");
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        result->limits_by[limit] =
            (enum mechanism)MIN(message_number(message, limit_name(limit)), MECHANISM_COUNT - 1);
    result->disk_by = (enum mechanism)MIN(message_number(message, "disk"), MECHANISM_COUNT - 1);

    string_list walls = message_list(message, "wall"), flags = message_list(message, "allow-with");
    for (size_t i = 0; i < MIN(walls.count, flags.count); i++)
        if (*walls.items[i] >= 'a' && *walls.items[i] < 'a' + WALL_COUNT)
            result_block(result, (enum wall)(*walls.items[i] - 'a'), walls.items[i] + 1,
                         *flags.items[i] ? flags.items[i] : NULL);
    string_list ports = message_list(message, "port");
    uint64_t pair;
    result->ports.count = 0;
    each (port, &ports)
        if (text_to_number(*port, UINT32_MAX, &pair))
            *list_push(result->arena, &result->ports) =
                (struct port_pair){(uint16_t)(pair >> 16), (uint16_t)pair};
    string_list notes = message_list(message, "note");
    result_add_notes(result, &notes);
    string_list reached = message_list(message, "host-reached");
    string_list refused = message_list(message, "host-refused");
    result->hosts_reached = list_copy(result->arena, &reached);
    result->hosts_refused = list_copy(result->arena, &refused);
    string_list uses = message_list(message, "key-use");
    result->key_uses = list_copy(result->arena, &uses);
}
