/* What the files of a session share. */
#pragma once

#include "sandbox/session.h"
#include "supervise/evidence.h"
#include "supervise/guards.h"
#include "supervise/referrals.h"
#include "supervise/session.h"
#include "supervise/streams/capture.h"

enum source {
    SOURCE_OUT,
    SOURCE_ERR,
    SOURCE_REFERRALS,
    SOURCE_LINE,
    SOURCE_CHANNEL,
    SOURCE_LIMITS,
    SOURCE_GATEWAY,
};

/* The sources before SOURCE_CHANNEL belong to a call. */
enum { CALL_SOURCES = SOURCE_CHANNEL };

/* What epoll hands back. */
struct watched {
    int fd;
    uint8_t source;
    uint8_t slot; /* or NO_SLOT */
};

enum { NO_SLOT = CALL_SLOTS };

/* The supervisor's side of one of init's slots. */
struct slot {
    bool taken;
    struct session_call *call; /* NULL for a process that was made ahead */
    int fds[CALL_SOURCES];
    struct capture captures[SOURCE_ERR + 1];
    struct evidence before;
    int64_t began;
    int64_t give_up; /* on init, should it fail to end the call */
    int cancelled_by;
    bool never_ran; /* and the result says why */
};

/* Three for each call at most, and well within the usual limit of 1,024 open files. */
enum { MAX_LEFTOVERS = 510 };

/* All that lasts as long as one sandbox. */
struct tenure {
    struct arena arena;
    struct box box;
    struct referrals referrals;
    struct evidence evidence; /* as last read */

    struct slot slots[CALL_SLOTS];
    struct slot *spare; /* the next call's process, or NULL */
    size_t running;
    bool quiet; /* no process has run inside since the last review */

    /* Pipes and referrals of finished calls whose background processes live on. */
    int leftovers[MAX_LEFTOVERS];
    size_t leftover_count;

    struct plan plan; /* the newest */
    struct arena plan_arena;
    struct guard_record guards;
};

struct session {
    struct arena arena;
    const struct invocation *invocation;
    const struct spec *spec;
    int events;
    bool stands;
    struct tenure tenure;

    /* Notes that came up between calls, for the next. */
    struct arena news_arena;
    struct result news;
};

/* session_events.c */

/* A negative descriptor is passed over. */
bool events_watch(struct session *session, struct watched watched);

/* Takes a descriptor off the watch, and closes it. */
void events_close(struct session *session, int *fd);

/* Goes on serving one of a finished call's descriptors. False if there is no room for it. */
bool keep_leftover(struct session *session, int *fd, enum source source);

void serve_leftover(struct session *session, struct watched watched, uint32_t events);

/* session_plan.c */

/* Before a call: plans again, and renews the guards. */
bool renew_plan(struct tenure *tenure, struct result *result, struct error *error);

/* After a call: sets aside and notes what it left in the workspace. */
void review_plan(struct tenure *tenure, struct result *result);

/* session_slots.c */

/* Has init make a process. NULL if that cannot be asked. */
struct slot *slot_prepare(struct tenure *tenure, struct error *error);

/* Hands a call to the spare. */
bool slot_launch(struct session *session, struct session_call *call, struct error *error);

/* Has init end the call at that moment. */
void slot_end_at(struct tenure *tenure, struct slot *slot, int64_t moment);

void slot_serve(struct session *session, struct slot *slot, enum source source, uint32_t events);

/* Once the command is gone: takes in its last words. */
void slot_drain(struct session *session, struct slot *slot);

/* Finishes the call, if there is one, and frees the slot. */
void slot_release(struct session *session, struct slot *slot);

/* session_verdict.c */

void slot_judge(const struct box *box, const struct slot *slot, const struct outcome *outcome);

/* For a call whose sandbox ended under it. `signal` is what closed the session, or 0. */
void slot_judge_interrupted(const struct tenure *tenure, const struct slot *slot, int signal,
                            bool out_of_memory);

void tenure_count_survivors(const struct tenure *tenure);
void tenure_read_evidence(struct tenure *tenure, uint64_t forks_refused);

/* From the evidence that has come in since the call began. */
void slot_report_walls(struct tenure *tenure, const struct slot *slot);
