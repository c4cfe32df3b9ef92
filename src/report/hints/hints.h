/* From the evidence of one wall to its entry in a result, with the narrowest option that lifts it.
 */
#pragma once

#include "base/table.h"
#include "plan/plan.h"
#include "spec/result.h"

/* network.c */

/* For a name that the command looked up, where nothing is resolved. */
void hint_at_lookup(const struct plan *plan, const string_list *argv, const char *name,
                    struct result *result);

/* For a port that refused a connection inside. It is a wall only if the host has a server there. */
void hint_at_port(uint16_t port, struct result *result);

/* commands.c */

/* A path inside that a command line says to write, to remove or replace, or to put in an archive.
 */
struct operand {
    const char *path;
    enum operand_use { USE_WRITE, USE_REMOVE, USE_STORE } use;
};
typedef LIST(struct operand) operand_list;

operand_list operands_of(struct arena *arena, const struct plan *plan, const string_list *argv);

/* hidden.c */

/* Names the hidden files that were read, going by their covers in that folder, unless it is -1,
 * and by the plan's command line. */
void hint_at_hidden_files(const struct plan *plan, int covers, struct result *result);

/* For a job that failed: one hidden file in the way of each operand that it was to change. */
void hint_at_changes(const struct plan *plan, const string_list *argv, struct result *result);

/* For a cover that stood in the way of a write or a removal, or that hides a whole folder. */
void hint_at_cover(const struct plan *plan, const struct mount *cover, bool was_to_go,
                   struct result *result);

/* paths.c */

/* The mount that supplies a path, whatever has frozen it since; NULL for the root. */
const struct mount *supplier_of(const struct plan *plan, const char *path);

/* Whether this is a mount that shows none of the host's files, so that they are hidden by it. */
bool is_blank(const struct plan *plan, const struct mount *mount);

/* The node_modules, conda environment or virtualenv that a host path belongs to, or NULL. */
const char *environment_of(struct arena *arena, const char *path);

/* The options that a program of the host's needs in order to run inside, or NULL if none would do.
 */
const char *options_for_program(struct arena *arena, const struct plan *plan, const char *program);

/* Names the wall if a host path is a socket or a device that the command cannot use. */
void hint_at_special_file(const struct plan *plan, const char *path, struct result *result);

/* words.c: what can be told from the paths in a command line, once the job has ended. */

/* For a job that failed: the host's sockets, devices and programs that it names, and the hidden
 * files that it says to change. */
void hint_at_named_paths(const struct plan *plan, const string_list *argv, struct result *result);

/* For a sandbox that has ended. `fd` is open on one of its scratch mounts. It leaves out the
 * paths in `told`, and all below them. */
void hint_at_dropped_output(const struct plan *plan, const struct mount *scratch, int fd,
                            const struct table *told, struct result *result);
