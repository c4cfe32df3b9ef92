/* The supervisor's side of --credential: it fetches the keys, and holds hutch-tls, their keeper. */
#pragma once

#include "supervise/box.h"

struct keeper {
    struct plan *plan;
    size_t fetched; /* of the plan's keys */
    int input;      /* the keeper's, while it is being written */
    struct helper command;
    int output; /* of that command */

    struct helper process;
    int reports, intake;
    struct pollfd event;
    const char *authority; /* its certificate, once the keeper has sent that */
    bool has_bundles;

    struct arena arena, uses_arena;
    struct result record, uses; /* what happened since the last report of each */
};

/*
 * Before init starts, and again whenever `box->wait` says so. Writes the stand-ins into the plan's
 * variables, and at the end starts the keeper. Does nothing for a plan without keys.
 */
enum progress keeper_prepare(struct box *box, struct error *error);

/* The rest take NULL. */

/* What a broker needs to pass connections on, or -1. */
int keeper_intake(const struct keeper *keeper);

void keeper_watch(struct keeper *keeper, struct loop *loop);

/* Hears what there is to hear. If the keeper could not start, the box fails. */
void keeper_serve(struct box *box);

/* Once the sandbox is built, and after each keeper_serve until it is done: writes the bundles. */
enum progress keeper_install(struct box *box, struct error *error);

/* A job's own variables, less those that would bring a key inside. */
string_list keeper_screen(const struct keeper *keeper, string_list env, struct result *result);

/* When the proxy has ended: a descriptor to wait on while sessions still send, or -1. */
int keeper_wind_down(struct keeper *keeper);

/* Moves the refusals and failures since the last call into the result. */
void keeper_report(struct keeper *keeper, struct result *result);

/* The same for the uses of keys. The job that ends next gets them, so that each is logged once. */
void keeper_report_uses(struct keeper *keeper, struct result *result);

/* The result gets the uses that are left. */
void keeper_close(struct keeper *keeper, struct result *result);
