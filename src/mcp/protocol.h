/*
 * JSON-RPC, and both generations of the Model Context Protocol: the one that opens with
 * `initialize`, and the one whose every request names its version. Nothing here does any I/O.
 */
#pragma once

#include "mcp/framing.h"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_UNSUPPORTED_VERSION = -32022,
};

struct protocol {
    json_t *tools; /* the array that tools/list gives */
    const char *instructions;
    const char *version;  /* that `initialize` agreed on, or NULL */
    bool shows_structure; /* what its client does: see `demand` */
    bool takes_requests;  /* its client has declared elicitation in `initialize` */
};

/* Whom a reply goes to, and in which generation's form. */
struct address {
    json_t *id;
    bool stateless;
    struct batch *batch; /* that the request came in, or NULL; the server sets it */
};

enum demand_kind {
    DEMAND_NOTHING,
    DEMAND_REPLY,  /* send `reply`, which is the caller's to free */
    DEMAND_CALL,   /* call `tool` with `arguments`, an object or NULL */
    DEMAND_CANCEL, /* end the call that came from `from` */
    DEMAND_OPEN,   /* build the sandbox now */
    DEMAND_ANSWER, /* `answers` is the result of our own request `from.id`, or NULL */
};

/* What a message asks of the server. It borrows from the frame. */
struct demand {
    enum demand_kind kind;
    struct address from;
    json_t *reply;
    const char *tool;
    json_t *arguments;
    const json_t *meta;
    bool shows_structure; /* the client gives its model `structuredContent` in place of the text */
    bool can_elicit;      /* a stateless call that may be answered with a question */
    const json_t *ticket, *answers; /* of a call that comes again after one */
};

enum { MAX_BATCH = 100 };

/* Whether each member of the frame's message is to be read as a message of its own. */
bool protocol_is_batch(const struct protocol *protocol, const struct frame *frame);

struct demand protocol_read(struct protocol *protocol, const struct frame *frame);

/* These make a reply, and take over `result` and `data`. `data` may be NULL. */
json_t *protocol_result(struct address to, json_t *result);
json_t *protocol_error(struct address to, enum rpc_code code, json_t *data, const char *format, ...)
    PRINTF_LIKE(4);

/* A notification. `message` may be NULL. */
json_t *protocol_progress(json_t *token, int64_t progress, const char *message);

/* The text of a JSON string; NULL for anything else, and for one that a NUL would cut short. */
const char *protocol_string(const json_t *value);
