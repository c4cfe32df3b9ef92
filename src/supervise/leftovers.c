#include "supervise/leftovers.h"

#include <unistd.h>

#include "base/fd.h"

bool leftovers_add(struct leftovers *leftovers, struct arena *arena, int *fd, bool is_listener)
{
    bool has_room = *fd < 0 || leftovers->all.count < MAX_LEFTOVERS;
    if (*fd >= 0 && has_room)
        *list_push(arena, &leftovers->all) = (struct leftover){{fd_take(fd)}, is_listener};
    fd_close(fd);
    return has_room;
}

void leftovers_watch(struct leftovers *leftovers, const struct referrals *referrals,
                     struct loop *loop)
{
    each (leftover, &leftovers->all)
        if (!leftover->is_listener || !referrals->is_holding)
            loop_watch(loop, &leftover->event, leftover->event.fd, POLLIN);
}

/* In a function of its own, so that a run without leftovers never touches this much stack. */
static __attribute__((noinline)) void drop_output(int fd)
{
    char dropped[64 * 1024];
    (void)!read(fd, dropped, sizeof dropped);
}

void leftovers_serve(struct leftovers *leftovers, struct referrals *referrals)
{
    size_t kept = 0;
    each (leftover, &leftovers->all) {
        short happened = loop_take(&leftover->event);
        if (happened & POLLIN && leftover->is_listener)
            referrals_answer(referrals, leftover->event.fd, NULL, NULL);
        else if (happened & POLLIN)
            drop_output(leftover->event.fd);
        else if (happened)
            fd_close(&leftover->event.fd);
        if (leftover->event.fd >= 0)
            leftovers->all.items[kept++] = *leftover;
    }
    leftovers->all.count = kept;
}

void leftovers_close(struct leftovers *leftovers)
{
    while (leftovers->all.count)
        fd_close(&leftovers->all.items[--leftovers->all.count].event.fd);
}
