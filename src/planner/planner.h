/* Spec to plan. Planning only reads, so that `explain` can print what `run` would build. */
#pragma once

#include "plan/plan.h"
#include "spec/result.h"

bool plan_make(struct plan *plan, const struct spec *spec, const struct context *context,
               struct arena *arena, struct error *error);

/* Finds the caller and the workspace and nothing else: enough to find what is stored for it. */
bool plan_locate(struct plan *plan, const struct spec *spec, const struct context *context,
                 struct arena *arena, struct error *error);

/* The first on the PATH that no sandbox could have put there, or NULL. `cure` installs one. */
const char *plan_find_program(const struct spec *spec, const struct context *context,
                              const char *name, const char *cure, struct arena *arena,
                              struct error *error);

/* The variables that the spec's -e options give, as NAME=VALUE. */
string_list plan_variables(const struct spec *spec, char *const *env, struct arena *arena);

/* Opens --result or --log for writing, without following a link that a run could have planted. */
int open_output_file(const struct spec *spec, const struct context *context, const char *path,
                     int flags, struct error *error);

/* What --nesting gives up, in a few words each. Ends with NULL. */
extern const char *const thinned_by_nesting[];

/*
 * For a sandbox that stands on `plan`: its network with the hosts and ports of `added` at the end,
 * and the variables that its jobs then need. `anew` is how it would be built with all of them.
 */
bool plan_widen(struct plan *wider, const struct plan *plan, const struct spec *added,
                const struct plan *anew, struct arena *arena, struct error *error);
