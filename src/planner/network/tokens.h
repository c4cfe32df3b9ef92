/* --mirrors: the caller's tokens for its package indexes become keys, for fetching only. */
#pragma once

#include "base/text.h"
#include "planner/network/clients.h"
#include "proxy/host.h"

struct mirrors {
    struct planner *planner;
    struct arena *arena;
    struct network_plan *network;
    struct config *config;       /* the settings that are being passed on */
    bool uses_netrc;             /* their program does */
    LIST(struct endpoint) plain; /* the indexes without TLS, to which no key goes */
};

/*
 * What stands before the host in an index's URL inside: "", or a stand-in and '@'. With `by_name`
 * the stand-in is written as a variable, for npm to expand. NULL on failure.
 */
const char *lend_to_index(struct mirrors *mirrors, const struct url *url,
                          const struct endpoint *endpoint, bool by_name, const char *origin);

/* For a line such as //HOST/PATH/:_authToken=..., whose host is allowed, adds one to `npmrc`. */
bool lend_npm_token(struct mirrors *mirrors, const struct config_entry *entry,
                    struct buffer *npmrc);

/* For a token in a variable, which goes with the index at `url`. */
bool lend_variable(struct mirrors *mirrors, const char *name, const char *url);

/* For the variables in which uv finds the login for the index that it calls `index`. */
bool lend_uv_login(struct mirrors *mirrors, struct span index, const char *url);
