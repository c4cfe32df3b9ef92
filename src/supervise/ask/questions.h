/*
 * --ask: the connections that wait for a person's word, and what that person has said so far.
 *
 *     dialer ──► gateway ──► questions ──► a terminal, an MCP client, or --ask-fd
 *                                └──► live sandbox's socket ──► questions ──► the same three
 *
 * One question is open at a time. Whoever shows it compares its id after each turn of the loop.
 * A question has only a host and a port, which the broker has parsed, and no other text from
 * inside.
 */
#pragma once

#include "control/control.h"
#include "proxy/messages.h"
#include "supervise/loop.h"

enum answer { ANSWER_NO, ANSWER_ONCE, ANSWER_SANDBOX, ANSWER_NEVER };

/* In the order of the enum. */
#define ANSWER_WORDS "no|once|sandbox|never"

/* After this many noes in a row the person is left in peace for a while. */
enum { MAX_NOES = 8, PEACE_MINUTES = 5 };

enum { MAX_WAITERS = 256, MAX_REMEMBERED = 4096 };

struct question {
    uint64_t id;
    struct endpoint target; /* what a yes allows */
    struct endpoint name;   /* what the command asked for, if that resolved to the target */
    int64_t deadline;
};

/* Connections to the same target share a question. */
struct waiter {
    struct question question;
    int socket;
    struct pollfd event;
};

struct remembered {
    struct endpoint target;
    bool is_granted;
};

/* The program at --ask-fd. */
struct callback {
    bool is_given; /* then nobody else is asked, even when it has gone */
    int socket;    /* -1 if there is none, or it has gone */
    struct pollfd event;
    uint64_t shown;
    char line[2048]; /* an answer may repeat its question */
    size_t size;
};

/* It must not move once it is open. */
struct questions {
    bool can_be_heard; /* its owner says whether it has a way to reach a person */
    struct callback callback;

    struct arena arena;
    LIST(struct waiter) waiters; /* in the order of their arrival */
    LIST(struct remembered) remembered;
    uint64_t last_id;
    unsigned noes;
    int64_t peace_until;

    /* If it follows a live sandbox, that holds the connections, and this its open question. */
    int live;
    struct pollfd live_event;
    struct question followed;
};

/* `callback` is the descriptor of --ask-fd, or 0. Call questions_close even if this fails. */
bool questions_open(struct questions *questions, uint64_t callback, struct error *error);
void questions_close(struct questions *questions);

void questions_watch(struct questions *questions, struct loop *loop);
void questions_serve(struct questions *questions);

/* Takes over the socket on which a dialer waits. `questions` is NULL if nobody can be asked. */
void questions_add(struct questions *questions, const struct dial_reply *refusal, int socket);

/* The one that is to be shown to a person, or NULL. It lasts until the next call of another. */
const struct question *questions_first(const struct questions *questions);

/* One sentence, safe to show. */
const char *question_text(struct arena *arena, const struct question *question);

/* An id that is no longer open is ignored. A program's noes do not count towards MAX_NOES. */
void questions_answer(struct questions *questions, uint64_t id, enum answer answer,
                      bool is_from_program);

/* After `hutch allow`: lets through the connections that the plan now allows. */
void questions_widen(struct questions *questions, const struct network_plan *network);

/* follow.c: the two ends of a live sandbox's verb "questions". */

/* `live` is -1 again when the sandbox has ended. */
bool questions_follow(struct questions *questions, const struct live_address *address,
                      struct error *error);
void follow_hear(struct questions *questions);
void follow_answer(struct questions *questions, enum answer answer, bool is_from_program);

/* NULL makes the message that says that none is open. */
struct message question_pack(struct arena *arena, const struct question *question);
struct question question_unpack(const struct message *message);
void questions_take_answer(struct questions *questions, const struct message *message);

/* callback.c */

bool callback_open(struct callback *callback, uint64_t fd, struct error *error);
void callback_hear(struct questions *questions);
void callback_tell(struct callback *callback, const struct question *question);
