/*
 * An overlay without privileges refuses to rename a directory that its lower layer has, with EXDEV.
 * `mv` then copies, but `git mv` and most programs fail.
 */
#pragma once

/*
 * Puts an equal directory that is the draft's alone in the place of `name`, and that one can be
 * renamed. It works through the sandbox's own mount, so no wall is passed. Where it fails, as it
 * does for a directory with a mount in it, all is left as it was.
 */
void lift_directory(int parent, const char *name);
