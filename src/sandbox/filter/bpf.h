/*
 * Classic BPF for seccomp. Its jumps go only forward, so a program is written from its end to its
 * start: each function takes the labels to go on at, and returns the label of what it wrote.
 *
 * The kernel spends about a microsecond on each instruction at every start. libseccomp tests each
 * call and each flag by itself, and its programs are several times as long as these.
 */
#pragma once

#include <linux/filter.h>
#include <stdint.h>

/* Starts as `{.start = BPF_MAXINSNS}`. That is room for a different verdict on every call. */
struct bpf {
    struct sock_filter code[BPF_MAXINSNS];
    unsigned start;
};

typedef unsigned bpf_label;

bpf_label bpf_return(struct bpf *bpf, uint32_t action);

/* Compares the word that was loaded last. `test` is BPF_JEQ, BPF_JGE or BPF_JSET. */
bpf_label bpf_if(struct bpf *bpf, uint16_t test, uint32_t value, bpf_label then,
                 bpf_label otherwise);

/* Loads a word of struct seccomp_data. */
bpf_label bpf_load(struct bpf *bpf, uint32_t offset, bpf_label next);

/* Goes to `targets[word]`, for a word that is at least `low`. The last target takes all above. */
bpf_label bpf_switch(struct bpf *bpf, const bpf_label *targets, uint32_t low, uint32_t end);
