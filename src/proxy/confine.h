/* How the proxy's processes cut themselves off. */
#pragma once

#include "base/error.h"

/* Takes a name and a session of its own, blocks every signal, and cannot be looked into. */
bool proxy_detach(const char *name, struct error *error);

/*
 * Each gives up the file system and every privilege, and loads a filter that leaves no call which
 * takes a path or makes a socket. Only the keeper can fork. They need CAP_SYS_CHROOT.
 */
bool relay_confine(struct error *error);
bool keeper_confine(struct error *error);
