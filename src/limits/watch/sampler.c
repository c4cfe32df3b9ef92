#include "limits/watch/sampler.h"

#include <sys/param.h>

#include "base/clock.h"
#include "spec/units.h"

/* About as fast as a few processes can fill fresh memory. */
#define BYTES_PER_MILLISECOND (4 * MIB)

#define SHORTEST_PAUSE (2 * MILLISECOND)
#define LONGEST_PAUSE (2 * SECOND)
#define LONGEST_TRUST (10 * SECOND)

/* The supervisor spends one part in this many on measuring, far from the limit and near it. */
enum { THRIFT_FAR = 250, THRIFT_NEAR = 20 };

static int64_t cpu_time(void)
{
    struct timespec spent = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
    return spent.tv_sec * SECOND + spent.tv_nsec;
}

static int64_t thrift(const struct sampler *sampler)
{
    return sampler->used > sampler->limit / 2 ? THRIFT_NEAR : THRIFT_FAR;
}

static void weigh(struct sampler *sampler, const struct inside *inside)
{
    int64_t start = cpu_time();
    sampler->used = census_weigh(inside, sampler->limit);
    sampler->weigh_cost = cpu_time() - start;
    sampler->weigh_again = clock_now() + MIN(sampler->weigh_cost * thrift(sampler), LONGEST_TRUST);
}

bool sampler_check(struct sampler *sampler, const struct inside *inside)
{
    int64_t start = cpu_time();
    struct census before = sampler->last, *now = &sampler->last;
    if (!census_take(inside, now))
        return false;
    sampler->cost = cpu_time() - start;
    sampler->weigh_cost = 0;
    if (!sampler->limit)
        return false;

    if (now->at_most <= sampler->limit) {
        sampler->used = now->at_most;
    } else if (now->at_least > sampler->limit) {
        sampler->used = now->at_least;
    } else {
        /* Writing to a shared page copies it and changes no resident size, so trust runs out. */
        sampler->used += now->at_most - MIN(before.at_most, now->at_most);
        if (sampler->used > sampler->limit || clock_now() >= sampler->weigh_again)
            weigh(sampler, inside);
    }
    sampler->peak = MAX(sampler->peak, sampler->used);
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
    pause = MAX(pause, sampler->cost * thrift(sampler) + 2 * sampler->weigh_cost);
    return MIN(MAX(pause, SHORTEST_PAUSE), LONGEST_PAUSE);
}
