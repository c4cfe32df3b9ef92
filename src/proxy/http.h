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

/*
 * For printf: a whole response of hutch's own, after which the connection ends. Commands print the
 * body, so it must not begin as hutch's own lines do.
 */
#define HTTP_REFUSAL(status, why)                                                                  \
    "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n"  \
    "From hutch's proxy: %s\n",                                                                    \
        (status), strlen(why) + strlen("From hutch's proxy: \n"), (why)

/* The parts of those readers, which keys/ uses too. */

/* Without its end. The empty line ends a head. */
struct span http_take_line(struct span *rest);
bool http_take_request_line(struct span *head, struct span *method, struct span *target,
                            uint8_t *minor_version, struct error *error);
bool http_parse_field(struct span line, struct span *name, struct span *value);

/* Content-Length and Transfer-Encoding */
bool http_is_framing(struct span name);
bool http_parse_framing(struct span name, struct span value, struct body *body);
