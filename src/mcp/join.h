/* `hutch mcp --join`: the calls run in a live sandbox, whose policy is its own. */
#pragma once

#include "control/control.h"
#include "spec/invocation.h"

struct joined {
    struct live_address address;
    const char *draft, *shell; /* or NULL */
    string_list hidden;        /* what --hide names there */
    const char *workspace;     /* its own, which in an image is not that of its address */
    struct spec logged;        /* has its profiles and settings, and nothing else */
};

/* Asks the sandbox about itself, and makes its workspace the invocation's. */
bool join_sandbox(struct joined *joined, struct invocation *invocation, struct arena *arena,
                  struct error *error);
