#include "supervise/ask/questions.h"

#include <stdio.h>

#include "base/fd.h"
#include "base/text.h"
#include "proxy/policy.h"

static const char said_no[] = "the answer was no";

bool questions_open(struct questions *questions, uint64_t callback, struct error *error)
{
    *questions = (struct questions){.callback.socket = -1, .live = -1};
    return !callback || callback_open(&questions->callback, callback, error);
}

void questions_close(struct questions *questions)
{
    each (waiter, &questions->waiters)
        fd_close(&waiter->socket);
    fd_close(&questions->callback.socket);
    fd_close(&questions->live);
    arena_free(&questions->arena);
}

static bool is_same_target(const struct endpoint *one, const struct endpoint *other)
{
    return one->port == other->port && same(one->host, other->host);
}

/* `refusal` ends the sentence "HOST is not allowed, and". It is NULL for a yes. */
static void rule(int *socket, const char *refusal)
{
    struct ruling ruling = {!refusal};
    snprintf(ruling.why, sizeof ruling.why, "%s", refusal ?: "");
    send(*socket, &ruling, sizeof ruling, MSG_DONTWAIT | MSG_NOSIGNAL);
    fd_close(socket);
}

static void sweep(struct questions *questions)
{
    size_t kept = 0;
    each (waiter, &questions->waiters)
        if (waiter->socket >= 0)
            questions->waiters.items[kept++] = *waiter;
    questions->waiters.count = kept;
}

/* Why no question can be put now, or NULL. */
static const char *hindrance(const struct questions *questions)
{
    if (!questions ||
        (questions->callback.is_given ? questions->callback.socket < 0 : !questions->can_be_heard))
        return "--ask has nobody to ask";
    return clock_now() < questions->peace_until ? "--ask is pausing after many refusals" : NULL;
}

static const struct remembered *recall(const struct questions *questions,
                                       const struct endpoint *target)
{
    each (known, &questions->remembered)
        if (is_same_target(&known->target, target))
            return known;
    return NULL;
}

static struct question pose(struct questions *questions, const struct dial_reply *refusal)
{
    each (waiter, &questions->waiters)
        if (is_same_target(&waiter->question.target, &refusal->missing))
            return waiter->question;
    struct question question = {++questions->last_id, refusal->missing,
                                .deadline = clock_now() + ASK_SECONDS * SECOND};
    if (!is_same_target(&refusal->target, &refusal->missing))
        question.name = refusal->target;
    return question;
}

void questions_add(struct questions *questions, const struct dial_reply *refusal, int socket)
{
    const struct remembered *known = questions ? recall(questions, &refusal->missing) : NULL;
    const char *obstacle = hindrance(questions);
    if (known) {
        rule(&socket, known->is_granted ? NULL : said_no);
    } else if (obstacle || questions->waiters.count == MAX_WAITERS) {
        rule(&socket, obstacle ?: "too many connections wait for an answer");
    } else {
        struct question question = pose(questions, refusal);
        *list_push(&questions->arena, &questions->waiters) = (struct waiter){question, socket};
    }
}

static const struct question *open_question(const struct questions *questions)
{
    if (questions->live >= 0)
        return questions->followed.id ? &questions->followed : NULL;
    bool is_open = questions->waiters.count && !hindrance(questions);
    return is_open ? &questions->waiters.items[0].question : NULL;
}

const struct question *questions_first(const struct questions *questions)
{
    return questions->callback.is_given ? NULL : open_question(questions);
}

const char *question_text(struct arena *arena, const struct question *question)
{
    struct in6_addr address;
    const struct endpoint *target = &question->target;
    bool is_private =
        host_address(target->host, &address) && address_scope(&address) != SCOPE_PUBLIC;
    const char *place = endpoint_text(arena, target, 0);
    if (*question->name.host)
        place = arena_printf(arena, "%s at %s", question->name.host, place);
    return text_escape(arena, arena_printf(arena, "The sandbox wants to connect to %s%s.", place,
                                           is_private ? ", on your private network" : ""));
}

static void settle(struct questions *questions, uint64_t id, const char *refusal)
{
    each (waiter, &questions->waiters)
        if (waiter->question.id == id)
            rule(&waiter->socket, refusal);
    sweep(questions);
}

static void count_no(struct questions *questions)
{
    if (++questions->noes < MAX_NOES)
        return;
    questions->noes = 0;
    questions->peace_until = clock_now() + PEACE_MINUTES * (60 * SECOND);
}

void questions_answer(struct questions *questions, uint64_t id, enum answer answer,
                      bool is_from_program)
{
    const struct question *question = open_question(questions);
    bool is_yes = answer == ANSWER_ONCE || answer == ANSWER_SANDBOX;
    if (!question || question->id != id)
        return;
    if (questions->live >= 0) {
        follow_answer(questions, answer, is_from_program);
        return;
    }
    if ((answer == ANSWER_SANDBOX || answer == ANSWER_NEVER) &&
        questions->remembered.count < MAX_REMEMBERED)
        *list_push(&questions->arena, &questions->remembered) =
            (struct remembered){question->target, is_yes};
    settle(questions, id, is_yes ? NULL : said_no);
    if (is_yes)
        questions->noes = 0;
    else if (!is_from_program)
        count_no(questions);
}

/* If a name has resolved to the target, an address that is listed with no port is enough. */
static bool is_allowed(const struct network_plan *network, const struct question *question)
{
    struct in6_addr address;
    return policy_match(network, &question->target) ||
           (*question->name.host && host_address(question->target.host, &address) &&
            policy_allows_address(network, &question->name, &address));
}

void questions_widen(struct questions *questions, const struct network_plan *network)
{
    each (waiter, &questions->waiters)
        if (is_allowed(network, &waiter->question))
            rule(&waiter->socket, NULL);
    sweep(questions);
}

/* With no event asked for, a socket still tells when its dialer has gone. */
void questions_watch(struct questions *questions, struct loop *loop)
{
    callback_tell(&questions->callback, open_question(questions));
    each (waiter, &questions->waiters) {
        loop_watch(loop, &waiter->event, waiter->socket, 0);
        loop_wake_at(loop, hindrance(questions) ? 0 : waiter->question.deadline);
    }
    loop_watch(loop, &questions->callback.event, questions->callback.socket, POLLIN);
    loop_watch(loop, &questions->live_event, questions->live, POLLIN);
}

void questions_serve(struct questions *questions)
{
    if (loop_take(&questions->live_event))
        follow_hear(questions);
    if (loop_take(&questions->callback.event))
        callback_hear(questions);
    each (waiter, &questions->waiters)
        if (loop_take(&waiter->event))
            fd_close(&waiter->socket);
    sweep(questions);

    while (questions->waiters.count) {
        const struct question *first = &questions->waiters.items[0].question;
        if (hindrance(questions)) {
            settle(questions, first->id, hindrance(questions));
        } else if (clock_now() >= first->deadline) {
            settle(questions, first->id, "no answer came in time");
            count_no(questions);
        } else {
            break;
        }
    }
}
