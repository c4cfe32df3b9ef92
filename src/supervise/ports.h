/* The ports that hutch picks for `--publish 0:INSIDE`, and the sandboxes that --reach names. */
#pragma once

#include "supervise/supervisor.h"

/* For a box that is planned: it gets the ports that the one before it had, if they are free. */
void ports_recall(struct supervisor *supervisor);

/* For a box whose proxy serves: notes each port that was picked, unless that is no news. */
void ports_record(struct supervisor *supervisor, struct result *result);

/*
 * Looks for the sandboxes that the spec's flags name. One that is not running is an error, or a
 * note if `error` is NULL. A profile's is looked for only once the command wants it.
 */
bool services_check(const struct plan *plan, const struct spec *spec, struct arena *arena,
                    string_list *notes, struct error *error);
