/* A draft in use by a sandbox. */
#pragma once

#include "plan/plan.h"
#include "spec/result.h"

struct draft;

/*
 * For a spec with --draft or --discard: locks the draft and turns the plan's mount of the workspace
 * (the MOUNT_BIND whose dest is `workspace_dest`) into one whose writes land in it.
 */
struct draft *draft_open(struct plan *plan, struct arena *arena, struct result *result,
                         struct error *error);

/*
 * The overlay could not be mounted, for the reason in `error`. True if the plan now mounts a copy
 * and is worth another try.
 */
bool draft_fall_back(struct draft *draft, struct plan *plan, struct result *result,
                     struct error *error);

/* Work that can be done while the sandbox is being built. Takes NULL. */
void draft_tidy(struct draft *draft);

/* For a sandbox that has planned again: what it hides now stays out of the diff. Takes NULL. */
bool draft_note_hidden(struct draft *draft, const struct plan *plan, struct error *error);

/* In a sandbox that serves many commands, after each one. Takes NULL. */
void draft_call_ended(struct draft *draft, struct result *result);

/* After the sandbox is gone. Takes NULL. */
void draft_close(struct draft *draft, struct result *result);
