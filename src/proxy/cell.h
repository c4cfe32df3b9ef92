/* The relay's confinement. It reads what the command sends, so it is left able to do nothing else.
 */
#pragma once

#include "base/error.h"

/* Wipes the environment, gives up the file system and every privilege, and loads a filter that
 * leaves no call which takes a path, makes a socket or starts a process. Needs CAP_SYS_CHROOT. */
bool enter_cell(struct error *error);
