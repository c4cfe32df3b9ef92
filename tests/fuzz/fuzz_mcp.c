/* From the client's bytes to the server's replies, with everything but the sandbox. */
#include <assert.h>
#include <stdlib.h>

#include "base/minmax.h"
#include "mcp/protocol.h"
#include "mcp/tools.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Small, so that the fuzzer gets past it. */
enum { LIMIT = 512 };

/* Every reply is one line that the strictest reader takes, with a result or else an error. */
static void check_reply(json_t *reply, json_t *transcript)
{
    char *line = json_dumps(reply, JSON_COMPACT);
    assert(line && !strchr(line, '\n'));
    json_t *again = json_loads(line, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
    assert(json_equal(reply, again));
    assert(!json_object_get(reply, "result") != !json_object_get(reply, "error"));
    json_array_append_new(transcript, again);
    json_decref(reply);
    free(line);
}

static void check_call(const struct demand *demand, json_t *transcript)
{
    const struct toolbox toolbox = {.invocation = &(struct invocation){0},
                                    .offers = {true, true, true, true, true, true, true}};
    struct tool_use use = {0};
    struct error error;
    if (!toolbox_find(&toolbox, demand->tool, &use.tool, &error) ||
        !tool_read_arguments(&toolbox, &use, demand->arguments, &error) ||
        !tool_read_meta(&use, demand->meta, &error)) {
        check_reply(protocol_error(demand->from, RPC_INVALID_PARAMS, NULL, "%s", error.text),
                    transcript);
        return;
    }
    assert(use.source || use.path || use.tool == TOOL_CHANGES || use.tool == TOOL_JOB);
    check_reply(protocol_result(demand->from, json_object()), transcript);
}

/* The outline may miss an id that is spelt with escapes, but it must never find another one. */
static void check_outline(const char *line, size_t size)
{
    struct outline outline = {0};
    outline_add(&outline, line, size);
    json_t *id = outline_id(&outline);
    json_t *message = json_loadb(line, size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
    assert(!id || !message || json_equal(id, json_object_get(message, "id")));
    json_decref(message);
    json_decref(id);
}

static json_t *converse(const char *bytes, size_t size, size_t step)
{
    json_t *transcript = json_array();
    struct framer framer = {.limit = LIMIT};
    struct protocol protocol = {.tools = json_array(), .instructions = ""};
    for (const char *end = bytes + size; bytes < end;) {
        size_t piece = MIN(step, (size_t)(end - bytes));
        for (struct frame frame; framer_next(&framer, &bytes, &piece, &frame); frame_free(&frame)) {
            struct demand demand = protocol_read(&protocol, &frame);
            if (demand.kind == DEMAND_REPLY)
                check_reply(demand.reply, transcript);
            else if (demand.kind == DEMAND_CALL)
                check_call(&demand, transcript);
        }
        assert(framer.line.size <= LIMIT);
    }
    framer_free(&framer);
    json_decref(protocol.tools);
    return transcript;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_outline((const char *)data, size);

    /* Where the stream is cut must not matter. */
    json_t *whole = converse((const char *)data, size, size);
    json_t *in_pieces = converse((const char *)data, size, 1 + size % 7);
    assert(json_equal(whole, in_pieces));
    json_decref(whole);
    json_decref(in_pieces);
    return 0;
}
