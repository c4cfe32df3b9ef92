/* A live sandbox: a lasting one with a name, whose supervisor takes jobs from other processes. */
#pragma once

#include "control/control.h"
#include "live/log.h"
#include "supervise/supervisor.h"

/* A client past the first bound waits to be accepted. Past the second, the stalest log goes. */
enum { MAX_CLIENTS = 256, MAX_ENDED_JOBS = 32 };

/* How long a job has between SIGTERM and SIGKILL. */
#define STOP_GRACE (3 * SECOND)

struct live;

struct client {
    struct client *next;
    int socket; /* -1 once it is done with */
    struct pollfd event;
    bool is_starter; /* until its job has started, the sandbox ends if it goes */

    /* Once its first message has come: what is done for it in each turn. */
    void (*tend)(struct live *live, struct client *client);
    struct live_job *job; /* that it runs, reads or waits for */
    bool is_full;         /* more is to be sent as soon as there is room */
    bool follows;
    uint64_t offset, until; /* in the job's log */
    struct helper helper;   /* that connects for it */
    bool follows_questions;
    uint64_t question; /* the last that it was sent */
};

struct live_job {
    struct live_job *next;
    struct arena arena; /* holds the record itself too */
    uint64_t number;
    struct job job;
    struct message request; /* with the job's descriptors, until its process has them */
    struct client *owner;   /* who is told how it goes, or NULL */
    bool is_detached, was_stopped;
    bool told_start, told_end, is_logged;
    uint64_t end_order; /* among the jobs that keep a log, from 1; 0 for any other */
    struct result told; /* the notes that whoever detached it was given */
    struct log log;
};

/* A `hutch allow` whose proxy is starting. */
struct allowance {
    bool is_pending;
    struct client *client; /* NULL if it has gone */
    struct spec spec;
    const struct network_plan *network;
    string_list notes;
};

struct live {
    struct invocation *invocation;
    const struct plan *plan; /* the first one */
    struct live_address address;
    struct supervisor supervisor;
    int listener, signals, log;
    struct pollfd knock; /* on the listener */
    time_t started;

    struct arena arena; /* for the rules that are added */
    struct allowance allowance;

    struct client *clients;
    struct live_job *jobs; /* the newest first */
    size_t client_count, running;
    bool is_in_server;  /* of MCP, whose loop turns it */
    size_t server_jobs; /* that run beside these */
    uint64_t last_number, last_end_order;
    int64_t idle_since;  /* NEVER until the first job has ended */
    int64_t accept_from; /* after a failure to accept, which would recur at once */
    int64_t stop_by;     /* NEVER until it is stopping */
};

/* start.c */

/* Takes the name of `invocation`, once that and `plan` are filled in. */
bool live_listen(struct live *live, struct arena *arena, struct error *error);

/*
 * Forks the supervisor, which leaves the caller's session, and gives a connection to it; or -1. The
 * sandbox ends unless the first job that is asked for there starts.
 */
int live_start(struct invocation *invocation, struct live_address *address, struct arena *arena,
               struct error *error);

/* server.c */

void live_serve(struct live *live, int starter);
void live_stop(struct live *live);

/* The steps of that loop, for a server with its own. Each comes after the supervisor's. */
void live_watch(struct live *live, struct loop *loop);
void live_hear(struct live *live);
bool live_is_over(const struct live *live);
void live_close(struct live *live, struct result *last);

/* A client that cannot be reached is dropped. After a last message it is dropped in any case. */
void client_send(struct client *client, const struct message *message);
void client_send_last(struct client *client, const struct message *message);
void client_refuse(struct client *client, const char *format, ...) PRINTF_LIKE(2);

/* Each verb's function takes a client's first message. */
typedef void verb_function(struct live *live, struct client *client, struct message *request);

/* jobs.c */

verb_function serve_job;

/* A later message from the job's owner, or NULL if that has gone. */
void jobs_hear(struct live *live, struct client *owner, struct message *message);

/* The job's result, or under the verb "running" the walls that it has hit so far. */
struct message jobs_report(struct live *live, struct live_job *record, struct arena *arena);

/* Tells the owners what is new, and lets go of the jobs that nobody will ask for. */
void jobs_tend(struct live *live);
void jobs_free(struct live *live);

/* queries.c */

verb_function serve_status, serve_logs, serve_stop;

/* questions.c */

verb_function serve_questions;

/* services.c */

verb_function serve_dial, serve_allow;

/* Keeps and confirms the rules of an allowance, once they are in force. */
void services_tend(struct live *live);

/* What --hide names, which a diff that is made for a model must leave out. */
string_list live_hidden(const struct spec *spec, struct arena *arena);
