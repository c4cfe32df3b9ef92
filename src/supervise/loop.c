#include "supervise/loop.h"

#include <errno.h>

#include "base/minmax.h"

void loop_watch(struct loop *loop, struct pollfd *event, int fd, short events)
{
    *event = (struct pollfd){fd, events};
    if (fd < 0)
        return;
    *list_push(loop->arena, &loop->events) = *event;
    *list_push(loop->arena, &loop->owners) = event;
}

void loop_wake_at(struct loop *loop, int64_t moment)
{
    loop->moment = MIN(loop->moment, moment);
}

bool loop_wait(struct loop *loop, struct error *error)
{
    int ready = poll(loop->events.items, loop->events.count, clock_poll_timeout(loop->moment));
    for (size_t i = 0; ready > 0 && i < loop->events.count; i++)
        loop->owners.items[i]->revents = loop->events.items[i].revents;
    loop->events.count = loop->owners.count = 0;
    loop->moment = NEVER;
    return ready >= 0 || errno == EINTR || fail_errno(error, "watch the sandbox");
}
