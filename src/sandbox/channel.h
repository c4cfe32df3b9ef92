/*
 * The messages between the supervisor and the inside.
 *
 *     supervisor ── requests ──► init                on the channel
 *     supervisor ◄── reports ─── init, and each job's process until its exec
 *     supervisor ── job setup ─► a job's process     on that job's gate; then requests, if it leads
 *
 * Exec closes both sockets, and until then a job's process is not dumpable. So no command ever
 * holds an end of either, and the supervisor can trust what it reads.
 */
#pragma once

#include "sandbox/sandbox.h"

/* Closes those that came with REPORT_READY. */
void close_handles(struct sandbox *handles);

/* These are false if the other side is gone. */

bool send_ready(int channel, struct sandbox *handles);
bool send_report(int channel, const struct report *report);
bool send_descriptor(int channel, enum report_kind kind, unsigned slot, int fd);

bool send_request(int channel, struct request request, int fd);

/* `fd` gets what was sent along, or -1. It may be NULL. */
bool receive_request(int channel, struct request *request, int *fd);

/* Reports a step that failed, and exits. */
_Noreturn void exit_failed(int channel, unsigned slot, int mount, const struct error *error);
