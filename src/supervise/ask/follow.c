/*
 * A live sandbox's questions, in another process. The supervisor sends "question" whenever the open
 * one changes, and takes the first "answer" that any of its followers gives.
 */
#include <errno.h>

#include "base/fd.h"
#include "base/text.h"
#include "supervise/ask/questions.h"

struct message question_pack(struct arena *arena, const struct question *question)
{
    struct message message = message_new(arena, "question");
    if (question) {
        message_add_number(&message, "id", question->id);
        message_add(&message, "target", endpoint_text(arena, &question->target, 0));
        message_add(&message, "name", question->name.host);
    }
    return message;
}

struct question question_unpack(const struct message *message)
{
    struct question question = {0};
    struct error ignored;
    endpoint_parse(&question.name, span_of(message_get(message, "name") ?: ""), &ignored);
    if (endpoint_parse(&question.target, span_of(message_get(message, "target") ?: ""), &ignored))
        question.id = message_number(message, "id");
    return question;
}

bool questions_follow(struct questions *questions, const struct live_address *address,
                      struct error *error)
{
    scoped_arena arena = {0};
    if ((questions->live = control_connect(address)) < 0)
        return fail_errno(error, "reach %s", address->name);
    return control_open(questions->live, address, message_new(&arena, "questions"), error);
}

void follow_hear(struct questions *questions)
{
    scoped_arena arena = {0};
    struct message message = {&arena};
    bool has_come = message_receive(questions->live, &message);
    if (has_come && message_is(&message, "question"))
        questions->followed = question_unpack(&message);
    else if (has_come || errno != EAGAIN)
        fd_close(&questions->live);
    message_close_fds(&message);
}

void follow_answer(struct questions *questions, enum answer answer, bool is_from_program)
{
    scoped_arena arena = {0};
    struct message message = message_new(&arena, "answer");
    message_add_number(&message, "id", questions->followed.id);
    message_add_number(&message, "answer", answer);
    message_add_number(&message, "program", is_from_program);
    message_send(questions->live, &message);
    questions->followed.id = 0;
}

void questions_take_answer(struct questions *questions, const struct message *message)
{
    uint64_t answer = message_number(message, "answer");
    questions_answer(questions, message_number(message, "id"),
                     answer <= ANSWER_NEVER ? (enum answer)answer : ANSWER_NO,
                     message_number(message, "program"));
}
