#include "sandbox/filter/bpf.h"

static bpf_label emit(struct bpf *bpf, struct sock_filter instruction)
{
    bpf->code[--bpf->start] = instruction;
    return bpf->start;
}

/* Puts a long jump in between, if the target lies more than `reach` instructions ahead. */
static bpf_label within(struct bpf *bpf, unsigned reach, bpf_label target)
{
    unsigned distance = target - bpf->start;
    return distance <= reach ? target : emit(bpf, (struct sock_filter){BPF_JMP, .k = distance});
}

bpf_label bpf_return(struct bpf *bpf, uint32_t action)
{
    for (bpf_label at = bpf->start; at < BPF_MAXINSNS; at++)
        if (bpf->code[at].code == BPF_RET && bpf->code[at].k == action)
            return at;
    return emit(bpf, (struct sock_filter){BPF_RET, .k = action});
}

bpf_label bpf_if(struct bpf *bpf, uint16_t test, uint32_t value, bpf_label then,
                 bpf_label otherwise)
{
    then = within(bpf, UINT8_MAX - 1, then);
    otherwise = within(bpf, UINT8_MAX, otherwise);
    return emit(bpf, (struct sock_filter){BPF_JMP | test, then - bpf->start, otherwise - bpf->start,
                                          value});
}

bpf_label bpf_load(struct bpf *bpf, uint32_t offset, bpf_label next)
{
    within(bpf, 0, next);
    return emit(bpf, (struct sock_filter){BPF_LD | BPF_W | BPF_ABS, .k = offset});
}

/* A binary search among runs of equal targets, down to where a few exceptions can be named. */
bpf_label bpf_switch(struct bpf *bpf, const bpf_label *targets, uint32_t low, uint32_t end)
{
    enum { MOST_EXCEPTIONS = 6 };
    bpf_label usual = targets[end - 1];
    unsigned changes = 0, exceptions = 0;
    for (uint32_t word = low; word < end - 1; word++) {
        changes += targets[word] != targets[word + 1];
        exceptions += targets[word] != usual;
    }
    if (exceptions <= changes && exceptions <= MOST_EXCEPTIONS) {
        for (uint32_t word = low; word < end; word++)
            if (targets[word] != targets[end - 1])
                usual = bpf_if(bpf, BPF_JEQ, word, targets[word], usual);
        return usual;
    }
    uint32_t middle = low;
    for (unsigned passed = 0; passed <= changes / 2; middle++)
        passed += targets[middle] != targets[middle + 1];
    bpf_label upper = bpf_switch(bpf, targets, middle, end);
    return bpf_if(bpf, BPF_JGE, middle, upper, bpf_switch(bpf, targets, low, middle));
}
