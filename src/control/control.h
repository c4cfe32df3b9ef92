/*
 * How other processes reach the supervisor of a live sandbox.
 *
 *     hutch exec, ps, logs, stop ── messages ──► STATE/live/DIGEST-NAME ──► the supervisor
 *
 * The socket lies in a folder of the user's alone, which no sandbox sees. The supervisor checks the
 * peer's uid too. And a connection's first message must come with the descriptor of the
 * supervisor's own user namespace, which nothing inside a sandbox can open.
 *
 * That message has a verb, `version` and `workspace`. Every version will answer a "stop", and will
 * answer anything that it cannot serve with "refused" and `why`. live/server.c has the verbs.
 */
#pragma once

#include "base/message.h"
#include "spec/result.h"

enum { CONTROL_VERSION = 1, MAX_LIVE_NAME = 64 };

struct live_address {
    const char *name, *workspace;
    const char *folder, *file; /* of the socket */
};

bool control_check_name(const char *name, struct error *error);

/* STATE/live */
const char *control_folder(struct arena *arena, char *const *env);
struct live_address control_address(struct arena *arena, char *const *env, const char *workspace,
                                    const char *name);

/* A listening socket, or -1. If the name is taken, the error's code is EADDRINUSE. */
int control_listen(const struct live_address *address, struct error *error);
void control_unlink(const struct live_address *address);

/* Whether the peer may command this supervisor. Takes its proof out of the first message. */
bool control_admit(int socket, struct message *first, struct error *error);

/* For clients. */

/* A connection, or -1 with errno set. */
int control_connect(const struct live_address *address);

/*
 * Connects to the sandbox of that name in `workspace`. If that is NULL, the current directory and
 * each folder above it are tried in turn. If there is no such sandbox, the error's code is ENOENT.
 */
int control_find(struct live_address *address, struct arena *arena, char *const *env,
                 const char *workspace, const char *name, struct error *error);

/* The same among the sockets in `folder`: for the path `start`, and unless `is_exact` above it. */
int control_search(struct live_address *address, struct arena *arena, const char *folder,
                   const char *start, bool is_exact, const char *name, struct error *error);

/* What a first message must come with, or -1. */
int control_proof(void);

/* For a process in another user namespace than that of its `proof`. */
bool control_open_with(int socket, const struct live_address *address, struct message message,
                       int proof, struct error *error);

/* Removes the socket if a supervisor on this machine has left it behind. */
void control_remove_stale(const struct live_address *address);

/* Lets the supervisor go on, in case it has been stopped by a signal. */
void control_wake(int socket);

/* Sends a connection's first message. */
bool control_open(int socket, const struct live_address *address, struct message message,
                  struct error *error);

/* Waits for the next message until that moment. A refusal becomes the error. */
bool control_await(int socket, struct message *reply, int64_t moment, struct error *error);

/* Asks a sandbox about itself. The reply has `json`, `draft`, `shell` and `hide`. */
bool control_ask_status(int socket, const struct live_address *address, struct message *reply,
                        struct error *error);

/* result.c: a result as a message, less its output. */

struct message control_pack_result(struct arena *arena, const char *verb,
                                   const struct result *result);
void control_unpack_result(const struct message *message, struct result *result);
