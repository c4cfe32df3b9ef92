/*
 * What a sandbox's loopback shows of attempts to get out. Two raw sockets get a copy of what the
 * kernel answers to name lookups and to TCP connections. Nothing inside waits for their reader.
 */
#pragma once

#include "sandbox/sandbox.h"
#include "supervise/loop.h"

enum { MAX_NAME = 255, MAX_SIGHTINGS = 32 };

/* A name that was looked up, or else a port that refused a connection. */
struct sighting {
    int64_t moment; /* of the last time; 0 if the place is free */
    uint16_t port;
    char name[MAX_NAME + 1];
};

/* The zero value has seen nothing. */
struct loopback {
    struct pollfd icmp_event, tcp_event;
    unsigned packets;           /* of TCP, taken since the last report */
    struct sighting *sightings; /* the latest MAX_SIGHTINGS, or NULL */
};

void loopback_watch(struct loopback *loopback, const struct sandbox *sandbox, struct loop *loop);

/* `is_last` is for the end of a job, whose last packets the loop may not have seen yet. */
void loopback_serve(struct loopback *loopback, const struct sandbox *sandbox, struct arena *arena,
                    bool is_last);

/* Adds the walls that were hit since a moment. `argv` is the job's command. */
void loopback_report(struct loopback *loopback, const struct plan *plan, const string_list *argv,
                     int64_t since, struct result *result);
