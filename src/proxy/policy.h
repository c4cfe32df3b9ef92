/* The rules for hosts: how one is written, and what it allows. */
#pragma once

#include "proxy/host.h"

/* The value of an --allow-host. */
bool host_rule_parse(struct host_rule *rule, const char *text, struct error *error);

/* The first rule that allows the target, or NULL. This looks nothing up. */
const struct host_rule *policy_match(const struct network_plan *network,
                                     const struct endpoint *target);

/* Whether an allowed target may be reached at an address that it has resolved to. */
bool policy_allows_address(const struct network_plan *network, const struct endpoint *target,
                           const struct in6_addr *address);

/* Whether connections to an allowed target go by way of the keeper. */
bool policy_has_key(const struct network_plan *network, const struct endpoint *target);
