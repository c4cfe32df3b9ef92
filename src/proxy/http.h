/* The heads of HTTP/1 messages. What is passed on is written anew from what was understood. */
#pragma once

#include "proxy/body.h"
#include "proxy/messages.h"

enum { MAX_HEAD = 32 * 1024, MAX_CONNECTION_OPTIONS = 64 };

/* A head grows by a CR for each line of two bytes or more, and by "Connection: close". */
struct head {
    size_t size;
    char bytes[MAX_HEAD + MAX_HEAD / 2 + 64];
};

/* The size of the head at the start of `bytes`, with its empty line; 0 if that is still to come. */
size_t http_head_size(struct span bytes);

/*
 * Reads a whole head of at most MAX_HEAD bytes into a request. For PURPOSE_PLAIN, `fields` is what
 * is to follow the request line and the Host field, and it asks the server to close after one
 * reply.
 */
bool http_parse_request(struct span head, struct dial_request *request, struct body *body,
                        struct head *fields, struct error *error);

/* Whether a plain request may use the method. */
bool http_method_is_plain(struct span method);

/* The status code of a response, or 0 if it is none. */
int http_status(struct span head);

/*
 * The same head of at most MAX_HEAD bytes, but telling the client not to send another request.
 * False if it has more than MAX_CONNECTION_OPTIONS.
 */
bool http_rewrite_response(struct span head, struct head *rewritten);
