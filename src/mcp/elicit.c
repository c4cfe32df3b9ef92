#include "mcp/elicit.h"

#include <inttypes.h>

#include "base/minmax.h"
#include "spec/units.h"

/* A question's id, as the id of a request and as a ticket. */
static const char name_start[] = "ask-";

static json_t *name_of(uint64_t id)
{
    return json_sprintf("%s%" PRIu64, name_start, id);
}

static uint64_t id_in(const json_t *name)
{
    const char *text = protocol_string(name) ?: "";
    uint64_t id;
    return starts_with(text, name_start) &&
                   text_to_number(text + strlen(name_start), UINT64_MAX, &id)
               ? id
               : 0;
}

/* The field has no default, so a client that accepts whatever it is shown has allowed nothing. */
static json_t *request_for(const struct question *question)
{
    scoped_arena arena = {0};
    /* clang-format off */
    return json_pack("{ss s{ss s{ss s{s{ss ss ss s[sss]}} s[s]}}}",
        "method", "elicitation/create",
        "params",
            "message", question_text(&arena, question),
            "requestedSchema",
                "type", "object",
                "properties", "allow",
                    "type", "string",
                    "title", "Allow it",
                    "description", "Once, for as long as this sandbox lasts, or never",
                    "enum", "once", "sandbox", "never",
                "required", "allow");
    /* clang-format on */
}

static void take_result(struct elicitation *elicitation, uint64_t id, const json_t *result)
{
    const char *action = protocol_string(json_object_get(result, "action")) ?: "";
    const char *word =
        protocol_string(json_object_get(json_object_get(result, "content"), "allow"));
    int answer = same(action, "accept") && word ? find_choice(ANSWER_WORDS, word) : ANSWER_NO;
    if (id != elicitation->shown)
        return;
    elicitation->is_request = false;
    questions_answer(&elicitation->questions, id, (enum answer)MAX(answer, ANSWER_NO), false);
}

void elicit_by_request(struct elicitation *elicitation, struct outbox *outbox)
{
    const struct question *question = questions_first(&elicitation->questions);
    uint64_t id = question ? question->id : 0;
    if (id == elicitation->shown)
        return;
    if (elicitation->is_request)
        outbox_send(outbox, NULL,
                    json_pack("{ss ss s{so ss}}", "jsonrpc", "2.0", "method",
                              "notifications/cancelled", "params", "requestId",
                              name_of(elicitation->shown), "reason", "The question has lapsed."));
    elicitation->shown = id;
    elicitation->is_request = question;
    if (!question)
        return;
    json_t *request = json_pack("{ss so}", "jsonrpc", "2.0", "id", name_of(id));
    json_object_update_new(request, request_for(question));
    outbox_send(outbox, NULL, request);
}

void elicit_take_response(struct elicitation *elicitation, const struct demand *response)
{
    take_result(elicitation, id_in(response->from.id), response->answers);
}

uint64_t elicit_by_reply(struct elicitation *elicitation, struct outbox *outbox, struct address to)
{
    const struct question *question = questions_first(&elicitation->questions);
    if (!question || question->id == elicitation->shown)
        return 0;
    json_t *result = json_pack("{s{so} so}", "inputRequests", "host", request_for(question),
                               "requestState", name_of(question->id));
    json_t *reply = protocol_result(to, result);
    json_object_set_new(result, "resultType", json_string("input_required"));
    outbox_send(outbox, NULL, reply);
    return elicitation->shown = question->id;
}

/* A forged ticket gains nothing: its client is the one who may answer, and reads every result. */
uint64_t elicit_take_retry(struct elicitation *elicitation, const struct demand *retry)
{
    uint64_t ticket = id_in(retry->ticket);
    take_result(elicitation, ticket, json_object_get(retry->answers, "host"));
    return ticket;
}

void elicit_keep_reply(struct elicitation *elicitation, uint64_t ticket, json_t *reply)
{
    struct unclaimed *slot =
        &elicitation->unclaimed[elicitation->unclaimed_count++ % MAX_UNCLAIMED];
    json_decref(slot->reply);
    *slot = (struct unclaimed){ticket, reply};
}

json_t *elicit_claim_reply(struct elicitation *elicitation, uint64_t ticket, struct address to)
{
    for (size_t i = 0; ticket && i < MAX_UNCLAIMED; i++) {
        struct unclaimed kept = elicitation->unclaimed[i];
        if (kept.ticket == ticket) {
            elicitation->unclaimed[i] = (struct unclaimed){0};
            json_object_set(kept.reply, "id", to.id);
            return kept.reply;
        }
    }
    return NULL;
}

void elicit_close(struct elicitation *elicitation)
{
    for (size_t i = 0; i < MAX_UNCLAIMED; i++)
        json_decref(elicitation->unclaimed[i].reply);
    questions_close(&elicitation->questions);
}
