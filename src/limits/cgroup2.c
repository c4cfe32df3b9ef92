#include "limits/mechanism.h"

static void predict(const struct demand *demand, enum mechanism by[LIMIT_COUNT])
{
    (void)demand, (void)by;
}

static bool open_leaf(struct hold *hold, const struct demand *demand, struct error *error)
{
    (void)hold, (void)demand;
    fail(error, "this host has no cgroup v2 controllers");
    return true;
}

const struct keeper cgroup2_keeper = {.predict = predict, .open = open_leaf};
