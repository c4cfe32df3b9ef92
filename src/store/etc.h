/*
 * A prepared /etc takes one mount, where making each file, link and mount point anew would take a
 * tenth of a run. Without one, the sandbox makes the entries one by one, and sees the same.
 *
 * STATE/etc/DIGEST has the plan's MOUNT_PREPARED entries, and mount points for the others. It is
 * never changed. DIGEST covers the stamp of each file that was copied, so after a change on the
 * host no plan finds it. Folders stay mounts, since looking at all their files costs more than a
 * mount.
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
const char *etc_prepare(const struct plan *plan, struct arena *arena, int *lock);
