/* The parts of preparing, which prepare.c takes in order. */
#pragma once

#include "store/prepare.h"

/* store.c */

/* Gives a file to the user that the sandbox writes as. */
bool store_hand_over(const struct plan *plan, int dir, const char *path);

/* Makes a folder that the sandbox will write to, with the folders above it. */
bool store_make_folder(const struct plan *plan, const char *path, struct error *error);

/* home.c: makes the kept home, if the plan mounts one, and the mount points in it. */
bool home_prepare(const struct plan *plan, struct arena *arena, struct error *error);

/* downloads.c */

/* Starts as `{.lock = -1}`. Close `lock` once the sandbox is gone. */
struct downloads {
    int lock;
    int64_t waiting_since;
};

/* Makes the folders that the plan's downloads go to, and locks them if an overlay writes there. */
enum progress downloads_prepare(struct downloads *downloads, const struct plan *plan,
                                struct wait *wait, struct error *error);
