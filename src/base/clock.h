/* Time, as nanoseconds on the monotonic clock. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NEVER INT64_MAX
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

static inline int64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline struct timespec clock_timespec(int64_t time)
{
    return (struct timespec){.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
}

/* A timeout for poll that ends at `moment`, or just after it. */
static inline int clock_poll_timeout(int64_t moment)
{
    if (moment == NEVER)
        return -1;
    int64_t left = (moment - clock_now() + MILLISECOND - 1) / MILLISECOND;
    return left < 0 ? 0 : left > INT32_MAX ? INT32_MAX : (int)left;
}
