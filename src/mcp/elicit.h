/*
 * The questions of --ask, as MCP's elicitation.
 *
 * After `initialize`, the server sends a request of its own. In the stateless generation it has no
 * such thing: it ends a call in progress with "input_required" and a *ticket*, and the client calls
 * again with both the ticket and the answer. The command runs on meanwhile, and runs only once.
 */
#pragma once

#include "mcp/outbox.h"
#include "mcp/protocol.h"
#include "supervise/ask/questions.h"

/* A client need not come back for a result, so only the latest are kept. */
enum { MAX_UNCLAIMED = 16 };

struct elicitation {
    struct questions questions;
    uint64_t shown;  /* the question that the client has */
    bool is_request; /* it has it in a request of ours, which it has not answered */
    struct unclaimed {
        uint64_t ticket;
        json_t *reply;
    } unclaimed[MAX_UNCLAIMED];
    size_t unclaimed_count;
};

/* After each turn, for a client that takes requests: sends the open question, or takes one back. */
void elicit_by_request(struct elicitation *elicitation, struct outbox *outbox);
void elicit_take_response(struct elicitation *elicitation, const struct demand *response);

/* If a question has yet to be shown, sends it as the reply to a call and gives its ticket; or 0. */
uint64_t elicit_by_reply(struct elicitation *elicitation, struct outbox *outbox, struct address to);

/* Takes the answer out of a call that has come again. Gives its ticket, or 0 if that is not ours.
 */
uint64_t elicit_take_retry(struct elicitation *elicitation, const struct demand *retry);

/* For a call that ends before it has come again. The second gives NULL if there is no such reply.
 */
void elicit_keep_reply(struct elicitation *elicitation, uint64_t ticket, json_t *reply);
json_t *elicit_claim_reply(struct elicitation *elicitation, uint64_t ticket, struct address to);

void elicit_close(struct elicitation *elicitation);
