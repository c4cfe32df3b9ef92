#include "mcp/protocol.h"

#include "report/report.h"

#define META(name) "io.modelcontextprotocol/" name

static const char stateless_version[] = "2026-07-28";

/* The newest comes first. */
static const char batch_version[] = "2025-03-26";
static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", batch_version,
                                                 "2024-11-05"};

const char *protocol_string(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

static json_t *server_info(void)
{
    return json_pack("{ss ss}", "name", "hutch", "version", HUTCH_VERSION);
}

json_t *protocol_result(struct address to, json_t *result)
{
    if (to.stateless) {
        json_object_set_new(result, "resultType", json_string("complete"));
        json_object_set_new(result, "_meta", json_pack("{so}", META("serverInfo"), server_info()));
    }
    return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", to.id, "result", result);
}

json_t *protocol_error(struct address to, enum rpc_code code, json_t *data, const char *format, ...)
{
    scoped_arena scratch = {0};
    va_list arguments;
    va_start(arguments, format);
    json_t *message = json_text(arena_vprintf(&scratch, format, arguments));
    va_end(arguments);
    return json_pack("{ss sO? s{si so so*}}", "jsonrpc", "2.0", "id", to.id, "error", "code", code,
                     "message", message, "data", data);
}

json_t *protocol_progress(json_t *token, int64_t progress, const char *message)
{
    return json_pack("{ss ss s{sO sI ss*}}", "jsonrpc", "2.0", "method", "notifications/progress",
                     "params", "progressToken", token, "progress", (json_int_t)progress, "message",
                     message);
}

static struct demand reply(json_t *message)
{
    return (struct demand){.kind = DEMAND_REPLY, .reply = message};
}

static struct demand refuse(struct address to, enum rpc_code code, const char *why)
{
    return reply(protocol_error(to, code, NULL, "%s", why));
}

/* The methods. */

struct request {
    struct protocol *protocol;
    struct address from;
    json_t *params; /* an object or NULL */
};

/* The tools describe one process's policy and paths, so no cache may outlive it or be shared. */
static struct demand answer_uncached(const struct request *request, json_t *result)
{
    if (request->from.stateless)
        json_object_update_new(result, json_pack("{si ss}", "ttlMs", 0, "cacheScope", "private"));
    return reply(protocol_result(request->from, result));
}

static json_t *introduction(const struct protocol *protocol)
{
    return json_pack("{s{s{}} so}", "capabilities", "tools", "instructions",
                     json_text(protocol->instructions));
}

/* No capability says this, so it goes by the names of the clients that are known to do it. */
static bool shows_structure(const json_t *client_info)
{
    const char *name = protocol_string(json_object_get(client_info, "name")) ?: "";
    return same(name, "codex-mcp-client") || same(name, "claude-code") ||
           starts_with(name, "Visual Studio Code");
}

/* With no mode named, a client has forms. */
static bool shows_forms(const json_t *capabilities)
{
    const json_t *modes = json_object_get(capabilities, "elicitation");
    return json_is_object(modes) &&
           (json_object_get(modes, "form") || !json_object_get(modes, "url"));
}

static struct demand initialize(const struct request *request)
{
    const char *wanted = protocol_string(json_object_get(request->params, "protocolVersion"));
    if (!wanted)
        return refuse(request->from, RPC_INVALID_PARAMS, "initialize needs a protocolVersion");

    const char *agreed = handshake_versions[0];
    for (size_t i = 0; i < COUNT(handshake_versions); i++)
        if (same(wanted, handshake_versions[i]))
            agreed = handshake_versions[i];
    request->protocol->version = agreed;
    request->protocol->takes_requests =
        shows_forms(json_object_get(request->params, "capabilities"));
    request->protocol->shows_structure =
        shows_structure(json_object_get(request->params, "clientInfo"));

    json_t *result = introduction(request->protocol);
    json_object_set_new(result, "protocolVersion", json_string(agreed));
    json_object_set_new(result, "serverInfo", server_info());
    return reply(protocol_result(request->from, result));
}

static struct demand discover(const struct request *request)
{
    json_t *result = introduction(request->protocol);
    json_object_set_new(result, "supportedVersions", json_pack("[s]", stateless_version));
    return answer_uncached(request, result);
}

static struct demand ping(const struct request *request)
{
    return reply(protocol_result(request->from, json_object()));
}

static struct demand list_tools(const struct request *request)
{
    if (json_string_length(json_object_get(request->params, "cursor")))
        return refuse(request->from, RPC_INVALID_PARAMS, "invalid cursor: the list has one page");
    return answer_uncached(request, json_pack("{sO}", "tools", request->protocol->tools));
}

static struct demand call_tool(const struct request *request)
{
    const char *tool = protocol_string(json_object_get(request->params, "name"));
    json_t *arguments = json_object_get(request->params, "arguments");
    if (json_is_null(arguments))
        arguments = NULL;
    if (!tool)
        return refuse(request->from, RPC_INVALID_PARAMS, "tools/call needs the name of a tool");
    if (arguments && !json_is_object(arguments))
        return refuse(request->from, RPC_INVALID_PARAMS, "the arguments must be an object");
    const json_t *meta = json_object_get(request->params, "_meta");
    return (struct demand){
        DEMAND_CALL,
        request->from,
        .tool = tool,
        arguments,
        meta,
        request->from.stateless ? shows_structure(json_object_get(meta, META("clientInfo")))
                                : request->protocol->shows_structure,
        request->from.stateless && shows_forms(json_object_get(meta, META("clientCapabilities"))),
        json_object_get(request->params, "requestState"),
        json_object_get(request->params, "inputResponses")};
}

static struct demand open_sandbox(const struct request *request)
{
    return (struct demand){DEMAND_OPEN, request->from};
}

/* Where a connection is, as one request sees it. */
enum stage { UNOPENED = 1 << 0, INITIALIZED = 1 << 1, STATELESS = 1 << 2 };

static const struct method {
    const char *name;
    unsigned stages;
    struct demand (*serve)(const struct request *request);
} methods[] = {
    {"tools/call", INITIALIZED | STATELESS, call_tool},
    {"tools/list", INITIALIZED | STATELESS, list_tools},
    {"initialize", UNOPENED | INITIALIZED, initialize},
    {"ping", UNOPENED | INITIALIZED, ping},
    {"server/discover", STATELESS, discover},
    {"hutch/open", INITIALIZED | STATELESS, open_sandbox},
};

static const struct method *find_method(const char *name)
{
    for (size_t i = 0; i < COUNT(methods); i++)
        if (same(name, methods[i].name))
            return &methods[i];
    return NULL;
}

/* The error for a request's `_meta`, or NULL if it is in order. */
static json_t *check_meta(struct address from, const json_t *meta)
{
    json_t *version = json_object_get(meta, META("protocolVersion"));
    if (!protocol_string(version))
        return protocol_error(from, RPC_INVALID_PARAMS, NULL,
                              "the request needs %s in its _meta, or an initialize before it",
                              META("protocolVersion"));
    if (!same(protocol_string(version), stateless_version))
        return protocol_error(
            from, RPC_UNSUPPORTED_VERSION,
            json_pack("{s[s] sO}", "supported", stateless_version, "requested", version),
            "Unsupported protocol version");
    if (!json_is_object(json_object_get(meta, META("clientCapabilities"))))
        return protocol_error(from, RPC_INVALID_PARAMS, NULL, "the request needs %s in its _meta",
                              META("clientCapabilities"));
    return NULL;
}

static struct demand read_request(struct request *request, const char *name)
{
    const struct method *method = find_method(name);
    const json_t *meta = json_object_get(request->params, "_meta");
    request->from.stateless =
        json_object_get(meta, META("protocolVersion")) && !same(name, "initialize");
    enum stage stage = request->from.stateless      ? STATELESS
                       : request->protocol->version ? INITIALIZED
                                                    : UNOPENED;

    bool served = method && method->stages & stage;
    bool needs_meta = stage == STATELESS || (method && !served);
    json_t *error = needs_meta ? check_meta(request->from, meta) : NULL;
    if (error)
        return reply(error);
    if (!served)
        return reply(protocol_error(request->from, RPC_METHOD_NOT_FOUND, NULL,
                                    "there is no method %.100s", name));
    return method->serve(request);
}

static json_t *valid_id(json_t *id)
{
    return json_is_string(id) || json_is_integer(id) ? id : NULL;
}

static struct demand read_notification(const char *name, const json_t *params)
{
    json_t *id = valid_id(json_object_get(params, "requestId"));
    if (id && same(name, "notifications/cancelled"))
        return (struct demand){DEMAND_CANCEL, {.id = id}};
    return (struct demand){DEMAND_NOTHING};
}

bool protocol_is_batch(const struct protocol *protocol, const struct frame *frame)
{
    size_t size = json_array_size(frame->message);
    return protocol->version == batch_version && size && size <= MAX_BATCH;
}

static struct demand read_message(struct protocol *protocol, const struct frame *frame)
{
    const json_t *message = frame->message;
    if (!message)
        return refuse((struct address){valid_id(frame->id)},
                      frame->malformed ? RPC_PARSE_ERROR : RPC_INVALID_REQUEST, frame->error.text);

    json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
    const char *version = protocol_string(json_object_get(message, "jsonrpc"));
    const char *name = protocol_string(json_object_get(message, "method"));
    struct address from = {valid_id(id)};

    /* To answer an answer could start an exchange of errors that never ends. */
    if (!name && (json_object_get(message, "result") || json_object_get(message, "error")))
        return (struct demand){DEMAND_ANSWER, from, .answers = json_object_get(message, "result")};
    if (json_is_array(message))
        return reply(protocol_error(from, RPC_INVALID_REQUEST, NULL,
                                    "a batch needs protocol %s, and 1 to %d messages",
                                    batch_version, MAX_BATCH));
    if (!name || !version || !same(version, "2.0"))
        return refuse(from, RPC_INVALID_REQUEST,
                      "a message must be an object with \"jsonrpc\": \"2.0\" and a method");
    if (!id)
        return read_notification(name, params);
    if (!from.id)
        return refuse(from, RPC_INVALID_REQUEST, "the id must be a string or an integer");
    if (params && !json_is_object(params) && !json_is_null(params))
        return refuse(from, RPC_INVALID_PARAMS, "params must be an object");
    return read_request(&(struct request){protocol, from, params}, name);
}

/* For an id that is not known JSON-RPC has null, which MCP has forbidden since 2025-11-25. */
struct demand protocol_read(struct protocol *protocol, const struct frame *frame)
{
    struct demand demand = read_message(protocol, frame);
    if (json_is_null(json_object_get(demand.reply, "id")) &&
        (!protocol->version || strcmp(protocol->version, "2025-11-25") >= 0))
        json_object_del(demand.reply, "id");
    return demand;
}
