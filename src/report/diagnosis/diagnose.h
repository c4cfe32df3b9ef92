/* Why this host will not build a sandbox, and what mends it. */
#pragma once

#include "base/arena.h"

/* For a sandbox that failed to start: adds the host's cause and its fix, if one is recognised. */
void diagnose(struct error *error, char *const *env);

/* The things that every sandbox needs of a host, in the order in which they are tried. */
enum need { NEED_NAMESPACES, NEED_ID_MAP, NEED_CAPABILITIES, NEED_MOUNTS, NEED_PROC, NEED_NOTHING };

/* A bare sandbox is tried, so that the diagnosis does not depend on how the real one failed. */
struct host_facts {
    enum need unmet;
    int code; /* the errno with which it failed */

    const char *exhausted; /* the kind of namespace of which there is no more, as in its sysctl */
    unsigned long most;    /* that sysctl's value */

    bool old_kernel, built_without_userns, userns_clone_off;
    bool apparmor_restricts, docker_apparmor, filtered, inside_hutch, root;
    bool is_confined;    /* by an AppArmor profile that hutch has inherited */
    const char *program; /* hutch's own path */
};

struct host_facts host_examine(struct arena *arena, char *const *env);

/* Both are NULL if nothing is unmet. `fix` is a command, and is NULL where there is none. */
struct diagnosis {
    const char *cause, *fix;
};

struct diagnosis host_diagnosis(struct arena *arena, const struct host_facts *facts);
