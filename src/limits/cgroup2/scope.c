#include "limits/cgroup2/scope.h"

#include <errno.h>

#include "limits/cgroup2/parent.h"
#include "limits/limits.h"

static bool has_cgroup1(void)
{
    enum mechanism by[LIMIT_COUNT];
    limits_predict(&(struct limit_values){.memory = UINT32_MAX}, by);
    return by[LIMIT_MEMORY] == BY_CGROUP1;
}

bool scope_enter(struct error *error)
{
    scoped_nest nest;
    if (!nest_find(&nest, error))
        return error->code == ENOENT && has_cgroup1();
    return nest_prepare(&nest, error);
}
