#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

#include "supervise/ask/questions.h"

/* Last, because it defines a macro named `fail`. */
#include <cmocka.h>

static void open_for_a_person(struct questions *questions)
{
    assert_true(questions_open(questions, 0, &(struct error){0}));
    questions->can_be_heard = true;
}

/* Gives the dialer's end. */
static int wait_for(struct questions *questions, uint16_t port)
{
    int ends[2];
    struct dial_reply refusal = {.target = {"one.test", port}, .missing = {"one.test", port}};
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    questions_add(questions, &refusal, ends[1]);
    return ends[0];
}

/* "" for a yes. */
static void expect(int dialer, const char *refusal)
{
    struct ruling ruling;
    assert_int_equal(read(dialer, &ruling, sizeof ruling), sizeof ruling);
    assert_int_equal(ruling.is_granted, !*refusal);
    assert_string_equal(ruling.why, refusal);
    close(dialer);
}

static void no_answer_means_no(void **state)
{
    (void)state;
    struct questions questions;
    open_for_a_person(&questions);
    int64_t began = clock_now();
    int first = wait_for(&questions, 1), second = wait_for(&questions, 2);
    uint64_t id = questions_first(&questions)->id;
    assert_in_range(questions_first(&questions)->deadline - 60 * SECOND, began, clock_now());
    questions.waiters.items[0].question.deadline = clock_now();
    questions_serve(&questions);
    expect(first, "no answer came in time");

    questions_answer(&questions, id, ANSWER_SANDBOX, false);
    assert_int_equal(questions_first(&questions)->target.port, 2);
    questions_answer(&questions, id + 1, ANSWER_ONCE, false);
    expect(second, "");
    questions_close(&questions);
}

static void connections_to_one_place_share_a_question(void **state)
{
    (void)state;
    struct questions questions;
    int dialers[MAX_WAITERS];
    open_for_a_person(&questions);
    for (size_t i = 0; i < COUNT(dialers); i++)
        dialers[i] = wait_for(&questions, 1);
    expect(wait_for(&questions, 1), "too many connections wait for an answer");
    questions_answer(&questions, questions_first(&questions)->id, ANSWER_ONCE, false);
    for (size_t i = 0; i < COUNT(dialers); i++)
        expect(dialers[i], "");
    assert_null(questions_first(&questions));
    questions_close(&questions);
}

static void a_pause_keeps_earlier_answers_and_ends(void **state)
{
    (void)state;
    struct questions questions;
    open_for_a_person(&questions);
    int64_t began = clock_now();
    for (int port = 1; port <= 2 * MAX_NOES; port++) {
        int dialer = wait_for(&questions, (uint16_t)port);
        bool is_yes = port == MAX_NOES;
        questions_answer(&questions, questions_first(&questions)->id,
                         is_yes ? ANSWER_SANDBOX : ANSWER_NO, false);
        expect(dialer, is_yes ? "" : "the answer was no");
    }
    expect(wait_for(&questions, 100), "--ask is pausing after many refusals");
    expect(wait_for(&questions, MAX_NOES), "");

    assert_in_range(questions.peace_until - 5 * 60 * SECOND, began, clock_now());
    questions.peace_until = clock_now();
    close(wait_for(&questions, 100));
    assert_non_null(questions_first(&questions));
    questions_close(&questions);
}

static void answers_beyond_the_limit_count_once(void **state)
{
    (void)state;
    struct questions questions;
    open_for_a_person(&questions);
    for (uint16_t port = 1; port <= 4097; port++) {
        int dialer = wait_for(&questions, port);
        questions_answer(&questions, questions_first(&questions)->id, ANSWER_SANDBOX, false);
        expect(dialer, "");
    }
    expect(wait_for(&questions, 4096), "");
    close(wait_for(&questions, 4097));
    assert_int_equal(questions_first(&questions)->target.port, 4097);
    questions_close(&questions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_answer_means_no),
        cmocka_unit_test(connections_to_one_place_share_a_question),
        cmocka_unit_test(a_pause_keeps_earlier_answers_and_ends),
        cmocka_unit_test(answers_beyond_the_limit_count_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
