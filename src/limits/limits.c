#include "limits/limits.h"

#include "base/clock.h"

struct limits {
    enum mechanism by[LIMIT_COUNT];
};

void limits_predict(const struct limit_values *wanted, enum mechanism by[LIMIT_COUNT])
{
    (void)wanted;
    for (int i = 0; i < LIMIT_COUNT; i++)
        by[i] = BY_NOTHING;
}
struct limits *limits_open(struct arena *arena, const struct limit_values *wanted,
                           unsigned own_processes, struct error *error)
{
    (void)wanted, (void)own_processes, (void)error;
    return arena_alloc(arena, sizeof(struct limits));
}
enum mechanism limits_mechanism(const struct limits *limits, enum limit limit)
{
    return limits->by[limit];
}
int limits_birth_cgroup(const struct limits *limits)
{
    (void)limits;
    return -1;
}
bool limits_enter(const struct limits *limits, bool born_inside, struct error *error)
{
    (void)limits, (void)born_inside, (void)error;
    return true;
}
bool limits_confine(const struct limits *limits, struct error *error)
{
    (void)limits, (void)error;
    return true;
}
void limits_attach(struct limits *limits, int proc, const int *scratch, size_t scratch_count)
{
    (void)limits, (void)proc, (void)scratch, (void)scratch_count;
}
int limits_event_fd(const struct limits *limits)
{
    (void)limits;
    return -1;
}
int64_t limits_next_check(const struct limits *limits)
{
    (void)limits;
    return NEVER;
}
bool limits_exceeded(struct limits *limits)
{
    (void)limits;
    return false;
}
struct limit_usage limits_usage(struct limits *limits, bool thorough)
{
    (void)limits, (void)thorough;
    return (struct limit_usage){0};
}
void limits_close(struct limits *limits)
{
    (void)limits;
}
