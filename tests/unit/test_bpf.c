#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#include "sandbox/filter/bpf.h"

#include <cmocka.h>

static uint32_t interpret(const struct bpf *bpf, bpf_label at, uint32_t word)
{
    for (;; at++) {
        assert_in_range(at, bpf->start, BPF_MAXINSNS - 1);
        struct sock_filter op = bpf->code[at];
        if (op.code == BPF_RET)
            return op.k;
        bool holds = BPF_OP(op.code) == BPF_JEQ ? word == op.k : word >= op.k;
        at += BPF_OP(op.code) == BPF_JA ? op.k : holds ? op.jt : op.jf;
    }
}

/* The shortest runs make programs in which a jump cannot reach its target directly. */
static void a_switch_reaches_each_target(void **state)
{
    (void)state;
    enum { WORDS = 513 };
    static struct bpf bpf;
    for (unsigned seed = 0; seed < 200; seed++) {
        uint32_t actions[WORDS];
        bpf_label targets[WORDS];
        unsigned random = seed;
        bpf.start = BPF_MAXINSNS;
        for (int word = 0; word < WORDS; word++) {
            bool goes_on = word && rand_r(&random) % (1 + seed % 40);
            actions[word] = goes_on ? actions[word - 1] : (uint32_t)rand_r(&random) % 5;
            targets[word] = bpf_return(&bpf, actions[word]);
        }
        bpf_label start = bpf_switch(&bpf, targets, 0, WORDS);
        for (int word = 0; word < WORDS; word++)
            assert_int_equal(interpret(&bpf, start, word), actions[word]);
        assert_int_equal(interpret(&bpf, start, UINT32_MAX), actions[WORDS - 1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_switch_reaches_each_target)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
