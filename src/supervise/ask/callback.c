/*
 * --ask-fd: a program of the caller's gives the answers, as lines of JSON on a socket.
 *
 *     ► {"id": 1, "host": "example.org", "port": 443, "text": "The sandbox wants to ..."}
 *     ◄ {"id": 1, "answer": "once"}
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "base/fd.h"
#include "base/minmax.h"
#include "base/text.h"
#include "report/report.h"
#include "spec/units.h"
#include "supervise/ask/questions.h"

bool callback_open(struct callback *callback, uint64_t fd, struct error *error)
{
    int type = 0;
    getsockopt((int)fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    if (type != SOCK_STREAM || fcntl((int)fd, F_SETFD, FD_CLOEXEC) < 0)
        return fail(error, "--ask-fd: descriptor %d is no stream socket; give one end of a pair",
                    (int)fd);
    callback->is_given = true;
    callback->socket = (int)fd;
    return true;
}

/* A program that lets a socket's worth of questions go unread is taken to be gone. */
void callback_tell(struct callback *callback, const struct question *question)
{
    if (callback->socket < 0 || !question || question->id == callback->shown)
        return;
    scoped_arena arena = {0};
    json_t *object =
        json_pack("{sI ss si ss}", "id", (json_int_t)question->id, "host", question->target.host,
                  "port", question->target.port, "text", question_text(&arena, question));
    char *text = json_dumps(object, JSON_COMPACT);
    const char *line = arena_printf(&arena, "%s\n", text ?: "");
    ssize_t size = (ssize_t)strlen(line);
    callback->shown = question->id;
    if (send(callback->socket, line, (size_t)size, MSG_DONTWAIT | MSG_NOSIGNAL) != size)
        fd_close(&callback->socket);
    free(text);
    json_decref(object);
}

/* A line that cannot be understood is a no to the open question. */
static void take_line(struct questions *questions, const char *line, size_t size)
{
    json_t *object = json_loadb(line, size, JSON_REJECT_DUPLICATES, NULL);
    json_int_t id = json_integer_value(json_object_get(object, "id"));
    const char *word = json_string_value(json_object_get(object, "answer"));
    int answer = id && word ? find_choice(ANSWER_WORDS, word) : ANSWER_NO;
    questions_answer(questions, (uint64_t)id ?: questions->callback.shown,
                     (enum answer)MAX(answer, ANSWER_NO), true);
    json_decref(object);
}

void callback_hear(struct questions *questions)
{
    struct callback *callback = &questions->callback;
    char bytes[1024];
    ssize_t got = recv(callback->socket, bytes, sizeof bytes, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        fd_close(&callback->socket);
    for (ssize_t i = 0; i < got; i++) {
        if (bytes[i] == '\n') {
            take_line(questions, callback->line, callback->size);
            callback->size = 0;
        } else if (callback->size < sizeof callback->line) {
            callback->line[callback->size++] = bytes[i];
        }
    }
}
