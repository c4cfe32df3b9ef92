#include "supervise/loan.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/kernel.h"
#include "base/minmax.h"
#include "base/text.h"
#include "store/draft/holder.h"

/* One that waits in the kernel, as for its child after a vfork, stops only when that is over. */
#define PATIENCE_FOR_ONE (20 * MILLISECOND)
#define PATIENCE_FOR_ALL SECOND

static int open_process(const struct box *box, const char *number)
{
    return openat(box->sandbox.proc, number, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool can_run(int process)
{
    char text[512];
    const char *end = read_setting(process, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    return end && end[1] && !strchr("TtXZ", end[2]);
}

/* Parents go first and init before all, so that none of them sees a child stop and acts on it. */
static void pause_processes(struct draft_loan *loan, const struct box *box)
{
    int64_t give_up = clock_now() + PATIENCE_FOR_ALL;
    struct table seen = {0};
    for (size_t known = SIZE_MAX; known != seen.count;) {
        string_list names = {0};
        known = seen.count;
        list_directory(&loan->arena, box->sandbox.proc, ".", &names);
        each (name, &names) {
            scoped_fd process = strtol(*name, NULL, 10) > 0 && table_add(&loan->arena, &seen, *name)
                                    ? open_process(box, *name)
                                    : -1;
            if (process < 0 || !can_run(process) || sys_pidfd_send_signal(process, SIGSTOP) < 0)
                continue;
            *list_push(&loan->arena, &loan->paused) = *name;
            int64_t until = MIN(clock_now() + PATIENCE_FOR_ONE, give_up);
            while (can_run(process) && clock_now() < until)
                usleep(50);
        }
    }
}

void loan_close(struct draft_loan *loan, const struct box *box)
{
    for (size_t i = loan->paused.count; box->state == BOX_STANDING && i--;) {
        scoped_fd process = open_process(box, loan->paused.items[i]);
        sys_pidfd_send_signal(process, SIGCONT);
    }
    if (loan->is_open)
        fd_close(&loan->borrower);
    arena_free(&loan->arena);
    *loan = (struct draft_loan){0};
}

void loan_watch(struct draft_loan *loan, struct box *box, struct loop *loop)
{
    if (loan->is_open)
        loop_watch(loop, &loan->event, loan->borrower, POLLIN);
    else if (box->state == BOX_STANDING)
        loop_watch(loop, &loan->event, prepare_listener(box->prepared), POLLIN);
}

static void grant(struct draft_loan *loan)
{
    send(loan->borrower, &loan->wanted, 1, MSG_NOSIGNAL);
    loan->wanted = 0;
}

static void hear_request(struct draft_loan *loan, struct box *box)
{
    ssize_t got = recv(loan->borrower, &loan->wanted, 1, 0);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got != 1 || box->state != BOX_STANDING) {
        loan_close(loan, box);
    } else if (loan->wanted == LOAN_RELEASE) {
        box_lose(box, "its draft was rolled back");
    } else {
        if (box->is_busy)
            pause_processes(loan, box);
        renames_finish(&box->referrals.renames);
        prepare_catch_up(box->prepared);
        grant(loan);
    }
}

void loan_serve(struct draft_loan *loan, struct box *box)
{
    if (!loop_take(&loan->event))
        return;
    if (!loan->is_open && box->state == BOX_STANDING) {
        loan->borrower =
            accept4(prepare_listener(box->prepared), NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        loan->is_open = loan->borrower >= 0;
    }
    if (loan->is_open)
        hear_request(loan, box);
}

void loan_advance(struct draft_loan *loan, const struct box *box)
{
    if (loan->wanted == LOAN_RELEASE && box->state == BOX_NONE)
        grant(loan);
}
