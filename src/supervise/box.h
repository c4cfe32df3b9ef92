/* A box is one sandbox with all that the supervisor holds for it, from its plan to its removal. */
#pragma once

#include "store/prepare.h"
#include "supervise/chore.h"
#include "supervise/evidence.h"
#include "supervise/guards.h"
#include "supervise/lapses.h"
#include "supervise/leftovers.h"
#include "supervise/loopback.h"
#include "supervise/scratch.h"
#include "workspace/links/links.h"

enum box_state {
    BOX_NONE,
    BOX_PLANNING,  /* a helper makes its plan */
    BOX_PREPARING, /* it waits for the store */
    BOX_BUILDING,  /* init is at work */
    BOX_STANDING,
    BOX_ENDING,       /* init has been killed or has exited, and is not yet reaped */
    BOX_WINDING_DOWN, /* init has exited, and the box waits for the store again */
    BOX_IN_REVIEW,    /* init has been reaped, and the workspace is not yet reviewed */
};

/* The supervisor's side of one of init's slots. */
struct slot {
    bool is_taken;
    struct job *job; /* NULL while its process waits for one */
    int gate;        /* on which that process is told what to become */
    int listener;    /* for the calls that its filter refers to us */
    struct pollfd referral, gate_event;
};

struct box {
    enum box_state state;
    struct arena *arena;
    struct plan plan;
    struct prepared *prepared;
    struct unlinking unlinking;
    struct wait wait;
    struct limits *limits;
    struct gateway *gateway;
    struct keeper *keeper;
    struct launch launch;
    struct sandbox sandbox;
    struct pollfd init_event, unlinking_event, limits_event, gateway_event, upkeep_event;

    bool has_stood, has_failed;
    bool is_outdated;     /* its plan assumed what turned out to be wrong */
    bool needs_diagnosis; /* the host may be at fault */
    struct error error;   /* why it could not be built */
    const struct mount *failed_mount;
    const char *cause; /* why it ended unasked: the rest of "The sandbox ended because" */

    struct slot slots[JOB_SLOTS];
    struct referrals referrals;
    struct loopback loopback;
    struct evidence evidence; /* as it was last read */
    struct scratch scratch;
    struct review review;
    struct chore chore;
    bool is_reviewing; /* that chore is a review */
    struct guards guards;
    struct lapses lapses;
    bool is_busy;  /* a process may have run inside since the last review */
    int64_t ended; /* when its processes were gone, or 0 */

    /* For a lasting sandbox. */
    struct slot *spare;           /* the next job's process, or NULL */
    bool was_left_alone;          /* init, at the latest end of a job */
    struct other_proxy *widening; /* see gateway_widen */
    struct error widening_error;
    const struct plan *widened; /* the latest that came into force, or NULL */
    struct leftovers leftovers;
    LIST(struct source) sources; /* the host's files and folders that it was built on */
    struct arena own_arena, newest_arena;
    const struct plan *newest; /* each job gets a plan of its own, to renew the guards by */
};

static inline bool box_is_alive(const struct box *box)
{
    return box->state == BOX_BUILDING || box->state == BOX_STANDING;
}

/* Opens the limits and the gateway for a plan that is prepared, and fills in most of `launch`. */
bool box_equip(struct box *box, struct error *error);

/* When init is ready, and the proxy too if there is one. */
void box_attach(struct box *box);

/* Kills init. The box is BOX_ENDING until that is reaped. */
void box_end(struct box *box);

/* These two keep the first reason that they are given. */
void box_fail(struct box *box, const struct error *error);
void box_lose(struct box *box, const char *cause);

/* Lets go of all but memory, however far the box got. */
void box_release(struct box *box, struct result *result);

/* The filter that a plan gets, given what holds its limit on cpus. */
struct filter_request box_filter_request(const struct plan *plan, enum mechanism cpus_by);

/* Takes a free slot. NULL if there is none. */
struct slot *box_take_slot(struct box *box);
void box_free_slot(struct box *box, struct slot *slot);

/* Has init fork the next job's process, which confines itself meanwhile. */
bool box_fork_spare(struct box *box, struct error *error);
