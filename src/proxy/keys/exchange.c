#include "proxy/keys/exchange.h"

#include <stdio.h>

void exchange_start(struct exchange *exchange, const struct site *site)
{
    *exchange = (struct exchange){.turn = {site}, .down.phase = PHASE_RESTING};
    exchange->up.output.arena = exchange->down.output.arena = &exchange->arena;
}

void exchange_free(struct exchange *exchange)
{
    arena_free(&exchange->turn.arena);
    arena_free(&exchange->arena);
}

void exchange_refuse(struct exchange *exchange, struct refusal refusal)
{
    exchange->is_over = true;
    if (exchange->up.phase == PHASE_HEAD || exchange->down.phase == PHASE_HEAD)
        buffer_printf(&exchange->down.output, HTTP_REFUSAL(refusal.status, refusal.why));
}

static void consume(struct half *half, size_t size)
{
    memmove(half->input, half->input + size, half->size -= size);
}

static void pass_on(struct half *half, size_t size)
{
    buffer_add(&half->output, half->input, size);
    consume(half, size);
}

/* Empty if it is still to come. An end of the stream is passed on as one, so that clients retry. */
static struct span find_head(struct exchange *exchange, const struct half *half,
                             struct refusal too_long)
{
    struct span head = {half->input, http_head_size((struct span){half->input, half->size})};
    if (!head.size && half->size == sizeof half->input)
        exchange_refuse(exchange, too_long);
    exchange->is_over |= !head.size && half->source_ended;
    return head;
}

/* Each of these returns whether the phase has changed, so that there may be more to do. */

static bool move_body(struct exchange *exchange, struct half *half)
{
    struct body after = half->body;
    ssize_t size = body_take(&after, half->input, half->size);
    if (size < 0) {
        exchange_refuse(exchange, (struct refusal){"400 Bad Request", "the chunks are malformed"});
        return false;
    }
    if (half == &exchange->down) {
        swap_in_place(&exchange->turn, half->input, (size_t)size);
        /* Only where more is sure to follow, so no event waits for the next one. */
        if (after.state == BODY_COUNTED || after.state == BODY_CHUNK_DATA)
            size -= (ssize_t)swap_undecided(&exchange->turn, (struct span){half->input, size});
    }
    body_take(&half->body, half->input, (size_t)size);
    pass_on(half, (size_t)size);
    if (half->body.state == BODY_ENDED)
        half->phase = PHASE_RESTING;
    else
        exchange->is_over |= half->source_ended;
    return half->phase == PHASE_RESTING;
}

static bool move_request(struct exchange *exchange)
{
    struct half *up = &exchange->up;
    struct span head = find_head(exchange, up,
                                 (struct refusal){"431 Request Header Fields Too Large",
                                                  "the head of a request has at most 32K"});
    if (!head.size)
        return false;
    struct refusal refusal = swap_request(&exchange->turn, head, &up->output, &up->body);
    if (refusal.status) {
        exchange_refuse(exchange, refusal);
        return false;
    }
    consume(up, head.size);
    up->phase = PHASE_BODY;
    exchange->down.phase = PHASE_HEAD;
    return true;
}

static bool move_response(struct exchange *exchange)
{
    struct half *down = &exchange->down;
    struct span head =
        find_head(exchange, down,
                  (struct refusal){"502 Bad Gateway", "the head of a response has at most 32K"});
    if (!head.size)
        return false;
    int status = http_status(head);
    struct refusal refusal = swap_response(&exchange->turn, head, &down->output, &down->body);
    if (refusal.status) {
        exchange_refuse(exchange, refusal);
        return false;
    }
    consume(down, head.size);
    if (status == 101)
        exchange->up.phase = down->phase = PHASE_STREAM;
    else if (status >= 200)
        down->phase = exchange->turn.lasts_to_end ? PHASE_STREAM : PHASE_BODY;
    return true;
}

static void stream_down(struct exchange *exchange)
{
    struct half *down = &exchange->down;
    size_t size = down->size;
    swap_in_place(&exchange->turn, down->input, size);
    /* A WebSocket's message may end anywhere, so nothing of it can wait. */
    if (exchange->turn.lasts_to_end && !down->source_ended)
        size -= swap_undecided(&exchange->turn, (struct span){down->input, size});
    bool is_chunk = exchange->turn.adds_chunks && size;
    char line[sizeof "ffffffffffffffff\r\n"];
    snprintf(line, sizeof line, "%zx\r\n", size);
    buffer_add_text(&down->output, is_chunk ? line : "");
    pass_on(down, size);
    buffer_add_text(&down->output, is_chunk ? "\r\n" : "");
    if (down->source_ended && !down->is_cut && exchange->turn.adds_chunks)
        buffer_add_text(&down->output, "0\r\n\r\n");
    exchange->is_over |= down->source_ended;
}

static bool move_up(struct exchange *exchange)
{
    struct half *up = &exchange->up;
    if (up->phase == PHASE_STREAM)
        pass_on(up, up->size);
    return up->phase == PHASE_HEAD ? move_request(exchange)
                                   : up->phase == PHASE_BODY && move_body(exchange, up);
}

static bool move_down(struct exchange *exchange)
{
    struct half *down = &exchange->down;
    switch (down->phase) {
    case PHASE_HEAD:
        return move_response(exchange);
    case PHASE_BODY:
        return move_body(exchange, down);
    case PHASE_STREAM:
        stream_down(exchange);
        break;
    case PHASE_RESTING:
        /* What a server says unasked would be taken for its answer to the next request. */
        exchange->is_over |= exchange->turn.is_last || down->size || down->source_ended;
        break;
    }
    return false;
}

static bool begin_next_turn(struct exchange *exchange)
{
    if (exchange->up.phase != PHASE_RESTING || exchange->down.phase != PHASE_RESTING)
        return false;
    arena_free(&exchange->turn.arena);
    exchange->turn = (struct turn){exchange->turn.site};
    exchange->up.phase = PHASE_HEAD;
    return true;
}

void exchange_advance(struct exchange *exchange)
{
    static bool (*const steps[])(struct exchange *) = {move_down, move_up, begin_next_turn};
    for (size_t i = 0; i < COUNT(steps) && !exchange->is_over;)
        i = steps[i](exchange) ? 0 : i + 1;
}
