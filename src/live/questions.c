/* The clients that follow a live sandbox's questions. See supervise/ask/follow.c. */
#include <errno.h>

#include "live/live.h"

static void tell_question(struct live *live, struct client *client)
{
    scoped_arena arena = {0};
    const struct question *question = questions_first(live->supervisor.questions);
    uint64_t id = question ? question->id : 0;
    if (id == client->question)
        return;
    struct message message = question_pack(&arena, question);
    client->is_full = !message_send(client->socket, &message) && errno == EAGAIN;
    if (!client->is_full)
        client->question = id;
}

void serve_questions(struct live *live, struct client *client, struct message *request)
{
    (void)request;
    if (!live->supervisor.questions) {
        client_refuse(client, "%s was started without --ask", live->address.name);
        return;
    }
    client->follows_questions = true;
    client->question = UINT64_MAX;
    client->tend = tell_question;
}
