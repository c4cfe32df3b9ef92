/* Any packet is refused, or gives a job that packs to the same again and a result that prints. */
#include <stdlib.h>

#include "base/text.h"
#include "control/control.h"
#include "report/report.h"
#include "sandbox/sandbox.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_arena arena = {0};
    struct message message = {&arena, .fds = {10, 11, 12, 13}, .fd_count = size % 5};
    if (!message_parse(&message, (const char *)data, size))
        return 0;

    struct job_setup setup, again;
    if (job_setup_unpack(&message, &setup)) {
        struct message packed = job_setup_pack(&setup, &arena);
        if (!job_setup_unpack(&packed, &again) ||
            memcmp(setup.fds, again.fds, sizeof setup.fds) != 0 ||
            !same(text_join(&arena, &setup.argv, "\n"), text_join(&arena, &again.argv, "\n")))
            abort();
    }

    struct result result = {.arena = &arena};
    control_unpack_result(&message, &result);
    json_t *json = report_json(&result);
    if (!json)
        abort();
    json_decref(json);
    return 0;
}
