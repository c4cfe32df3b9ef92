#include "limits/watch/sampler.h"

#include "base/clock.h"
#include "base/minmax.h"
#include "spec/units.h"

/* A few processes can fill fresh memory at about this rate. */
#define BYTES_PER_MILLISECOND (4 * MIB)

#define SHORTEST_PAUSE (2 * MILLISECOND)
#define LONGEST_PAUSE (2 * SECOND)
#define LONGEST_EXACT_PAUSE (10 * SECOND)

/* A pause is this many times as long as a measurement, far from the limit and near it. */
enum { PAUSE_FACTOR_FAR = 250, PAUSE_FACTOR_NEAR = 20 };

static int64_t pause_factor(const struct sampler *sampler)
{
    return sampler->used > sampler->limit / 2 ? PAUSE_FACTOR_NEAR : PAUSE_FACTOR_FAR;
}

static void update_exactly(struct sampler *sampler, const struct inside *inside)
{
    int64_t start = own_cpu_time();
    sampler->used = measure_exactly(&sampler->gauge, inside, sampler->limit);
    sampler->exact_cost = own_cpu_time() - start;
    sampler->exact_again =
        clock_now() + MIN(sampler->exact_cost * pause_factor(sampler), LONGEST_EXACT_PAUSE);
}

bool sampler_check(struct sampler *sampler, const struct inside *inside)
{
    int64_t start = own_cpu_time();
    unsigned helpers = sampler->gauge.ipc.attempts_made;
    struct sample before = sampler->last, *now = &sampler->last;
    if (!measure_roughly(sampler->limit ? &sampler->gauge : NULL, inside, now))
        return false;
    /* A helper is forked only at first, so its cost must not put off the next sample. */
    if (sampler->gauge.ipc.attempts_made == helpers)
        sampler->cost = own_cpu_time() - start;
    sampler->exact_cost = 0;
    if (!sampler->limit)
        return false;

    if (now->at_most <= sampler->limit) {
        sampler->used = now->at_most;
    } else if (now->at_least > sampler->limit) {
        sampler->used = now->at_least;
    } else {
        /* Writing to a shared page copies it and changes no resident size, so `used` goes stale. */
        sampler->used += now->at_most - MIN(before.at_most, now->at_most);
        if (sampler->used > sampler->limit || clock_now() >= sampler->exact_again)
            update_exactly(sampler, inside);
    }
    return sampler->used > sampler->limit;
}

int64_t sampler_pause(const struct sampler *sampler, int64_t longest)
{
    int64_t pause = longest;
    if (sampler->limit) {
        uint64_t room = sampler->limit - MIN(sampler->used, sampler->limit);
        pause = MIN((int64_t)(room / BYTES_PER_MILLISECOND) * MILLISECOND, longest);
    }
    /* However near the limit, the supervisor has output to relay as well. */
    pause = MAX(pause, sampler->cost * pause_factor(sampler) + 2 * sampler->exact_cost);
    return MIN(MAX(pause, SHORTEST_PAUSE), LONGEST_PAUSE);
}
