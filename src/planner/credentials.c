#include "planner/credentials.h"

#include "base/path.h"

bool is_credential(struct arena *arena, const char *home, const char *path)
{
    return path_within(path, path_join(arena, home, ".ssh"));
}
