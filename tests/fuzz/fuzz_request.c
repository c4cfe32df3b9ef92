/* Whatever a client sends, what is passed on is one request, and it is for the allowed host. */
#include <assert.h>

#include "base/text.h"
#include "proxy/broker.h"
#include "proxy/http.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_fields(const struct head *fields)
{
    struct span all = {fields->bytes, fields->size};
    assert(http_head_size(all) == all.size);
    for (size_t i = 0; i < all.size; i++) {
        assert(all.bytes[i] != '\0');
        assert((all.bytes[i] == '\n') == (i > 0 && all.bytes[i - 1] == '\r'));
    }
    for (struct span rest = all; rest.size; span_skip(&rest, "\n")) {
        struct span line = span_take_until(&rest, "\n");
        assert(!span_is(span_take_until(&line, ": \t"), "host"));
    }
}

/* Where the packets were cut makes no difference to where the body ends. */
static void check_body(struct body whole, struct span rest)
{
    struct body piecewise = whole;
    ssize_t expected = body_take(&whole, rest.bytes, rest.size), total = 0;
    for (size_t i = 0; i < rest.size && total >= 0; i++) {
        ssize_t taken = body_take(&piecewise, rest.bytes + i, 1);
        total = taken < 0 ? -1 : total + taken;
    }
    assert(total == expected);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span rest = {(const char *)data, size};
    struct span head = span_take(&rest, http_head_size(rest));
    if (!head.size || head.size > MAX_HEAD)
        return 0;

    struct head fields;
    if (http_status(head) && http_rewrite_response(head, &fields))
        assert(http_head_size((struct span){fields.bytes, fields.size}) == fields.size);

    struct dial_request request = {0};
    struct body body;
    struct error error;
    if (!http_parse_request(head, &request, &body, &fields, &error))
        return 0;
    if (request.purpose == PURPOSE_PLAIN) {
        check_fields(&fields);
        check_body(body, rest);
    }

    struct host_rule rule = {.endpoint = {"a.test", 0}};
    struct network_plan network = {.hosts = {&rule, 1, 1}};
    struct dial_reply reply;
    bool listed = same(request.target.host, "a.test") &&
                  (request.target.port == HTTP_PORT || request.target.port == HTTPS_PORT);
    bool admitted = broker_admits(&network, &request, sizeof request, &reply);
    assert(admitted == listed);
    return 0;
}
