/* Planning for keys. It finds out where each one is, and reads none. */
#pragma once

#include "plan/keys.h"
#include "planner/steps.h"

/* One --credential. If it is optional and there is no key, nothing is added. */
bool add_credential(struct planner *planner, struct network_plan *network, const struct rule *rule,
                    bool is_optional);

/* Holds each --credential-from to its form, whether or not its key is used. */
bool check_key_sources(struct planner *planner);

/* Where the key of this name is to be found. `from` stays NULL if there is none. */
bool locate_key(struct planner *planner, struct key_plan *key);

/* Allows the grant's host, and adds the key unless the plan has one of that name. NULL on failure.
 */
struct key_plan *add_grant(struct planner *planner, struct network_plan *network,
                           const struct key_plan *key, const struct grant *grant);
