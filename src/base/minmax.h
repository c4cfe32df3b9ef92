/* MIN and MAX that evaluate each argument once. glibc's evaluate the chosen one again. */
#pragma once

#include <sys/param.h> /* for roundup and howmany, and so that it cannot replace these later */

/* The names are numbered, so that one choice can be an argument of another. */
#define CHOOSE(one, beats, other, number) CHOOSE_NAMED(one, beats, other, number)
#define CHOOSE_NAMED(one, beats, other, n)                                                         \
    ({                                                                                             \
        __typeof__(1 ? (one) : (other)) one_##n = (one), other_##n = (other);                      \
        one_##n beats other_##n ? one_##n : other_##n;                                             \
    })

#undef MIN
#undef MAX
#define MIN(one, other) CHOOSE(one, <, other, __COUNTER__)
#define MAX(one, other) CHOOSE(one, >, other, __COUNTER__)
