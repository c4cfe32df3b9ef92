/* A draft in use by a sandbox. Each function does for it what its namesake in prepare.h does. */
#pragma once

#include "store/prepare.h"

struct draft_run;

struct draft_run *draft_run_new(const struct plan *plan, struct arena *arena);
enum progress draft_run_advance(struct draft_run *run, struct wait *wait, struct result *result,
                                struct error *error);
void draft_run_attach(struct draft_run *run, int root);
void draft_run_renames_to(struct draft_run *run, const char *path);
int draft_run_listener(struct draft_run *run);
void draft_run_catch_up(struct draft_run *run);
void draft_run_tidy(struct draft_run *run);
bool draft_run_record_hidden(struct draft_run *run, const struct plan *plan, struct error *error);
void draft_run_job_ended(struct draft_run *run);
int draft_run_wind_down(struct draft_run *run);
void draft_run_end(struct draft_run *run, struct result *result);
