/* The views of a result: JSON, the log, and lines for a person. */
#pragma once

#include <jansson.h>

#include "plan/plan.h"
#include "spec/result.h"

/* A JSON string of any bytes: what is not UTF-8 becomes U+FFFD. */
json_t *json_bytes(const char *bytes, size_t size);

/* The same for a C string. NULL is null. */
json_t *json_text(const char *text);
json_t *json_texts(const string_list *texts);
json_t *json_ports(const struct port_pair *ports, size_t count);

/* Writes one line, and gives up the reference to `value`. Says why it failed in errno. */
bool json_write_line(int fd, json_t *value);

json_t *report_json(const struct result *result);

/* Appends the log's line for one command. The two paths are NULL if there was no plan. */
bool report_log(int fd, const struct spec *spec, const char *workspace, const char *cwd,
                const string_list *command, const struct result *result);

/* One wall that was hit, in words for a person. */
const char *report_blocked(struct arena *arena, const struct blocked *blocked);

/* The message, the walls and the notes, on standard error, as far as the spec wants them. */
void report_print(const struct invocation *invocation, const struct result *result);
