/* The relay reads what the command sends, so it is left able to do nothing else. */
#pragma once

#include "base/error.h"

/*
 * Gives up the file system and every privilege, and loads a filter that leaves no call which takes
 * a path, makes a socket or starts a process. Needs CAP_SYS_CHROOT.
 */
bool relay_confine(struct error *error);
