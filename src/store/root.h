/*
 * A prepared root takes one mount, where making each file, link and mount point anew would take an
 * eighth of a run. Without one, the sandbox makes them one by one on a tmpfs, and sees the same.
 *
 * STATE/roots/DIGEST has all that the plan puts on the root itself: links, generated files, mount
 * points, and copies of the host's files that are MOUNT_PREPARED. It is never changed. DIGEST
 * covers the stamp of each file that was copied, so after a change on the host no plan finds it.
 * The host's folders stay mounts, since looking at all their files costs more than a mount.
 *
 * STATE/etc-names is a link, since one call reads that. It holds VERSION/NAME/NAME..., the names in
 * the host's /etc that etc.list asks for.
 */
#pragma once

#include "plan/plan.h"

/* The names that were stored under this version, after the version itself; or none. Only reads. */
string_list etc_recall_names(const struct plan *plan, struct arena *arena, const char *version);

/*
 * The folder for this plan, made if need be; or NULL. It never waits. `*lock` becomes a descriptor
 * that keeps the folder from being removed, to close once the sandbox is gone.
 */
const char *store_prepare_root(const struct plan *plan, bool shows_cgroup, struct arena *arena,
                               int *lock);

/* Writes the same to a new folder, for a sandbox that must have one. Says why it failed in errno.
 */
bool store_write_root(const struct plan *plan, bool shows_cgroup, struct arena *arena,
                      const char *folder);
