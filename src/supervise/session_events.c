/* A session's descriptors: watching them, and serving those that outlive their call. */
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/fd.h"
#include "supervise/session_parts.h"

static bool control(const struct session *session, int operation, struct watched watched)
{
    _Static_assert(sizeof watched <= sizeof(epoll_data_t), "epoll carries eight bytes");
    struct epoll_event event = {.events = EPOLLIN};
    memcpy(&event.data, &watched, sizeof watched);
    return epoll_ctl(session->events, operation, watched.fd, &event) == 0;
}

bool events_watch(struct session *session, struct watched watched)
{
    return watched.fd < 0 || control(session, EPOLL_CTL_ADD, watched);
}

/* Closing is not enough: epoll goes on reporting a file as long as any process has it open. */
void events_close(struct session *session, int *fd)
{
    if (*fd >= 0)
        control(session, EPOLL_CTL_DEL, (struct watched){*fd});
    fd_close(fd);
}

bool keep_leftover(struct session *session, int *fd, enum source source)
{
    struct tenure *tenure = &session->tenure;
    if (tenure->leftover_count == MAX_LEFTOVERS ||
        !control(session, EPOLL_CTL_MOD, (struct watched){*fd, source, NO_SLOT}))
        return false;
    tenure->leftovers[tenure->leftover_count++] = fd_take(fd);
    return true;
}

static void drop_leftover(struct session *session, int fd)
{
    struct tenure *tenure = &session->tenure;
    for (size_t i = 0; i < tenure->leftover_count; i++)
        if (tenure->leftovers[i] == fd)
            tenure->leftovers[i] = tenure->leftovers[--tenure->leftover_count];
    events_close(session, &fd);
}

/* A server in the background must neither block on its log nor die of SIGPIPE. */
void serve_leftover(struct session *session, struct watched watched, uint32_t events)
{
    char unheard[64 * 1024];
    if (!(events & EPOLLIN))
        drop_leftover(session, watched.fd);
    else if (watched.source == SOURCE_REFERRALS)
        referrals_answer(&session->tenure.referrals, watched.fd, NULL);
    else
        (void)!read(watched.fd, unheard, sizeof unheard);
}
