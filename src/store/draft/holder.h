/*
 * A lasting sandbox holds its draft for a long time, so it lends it to `hutch draft` on request.
 *
 * Its supervisor listens on a socket in the draft's folder, which only the user can enter and no
 * sandbox sees. The borrower sends one byte, gets it back when the request is granted, and has the
 * draft until it closes the connection or dies.
 */
#pragma once

enum loan {
    LOAN_PAUSE = 'p',   /* nothing runs inside, the bases are up to date, and the mount stays */
    LOAN_RELEASE = 'r', /* the sandbox has ended and let go, and no new one starts */
};

/* Both take the draft's folder and give a socket, or -1 with errno set. */
int holder_listen(int dir);
int holder_ask(int dir, enum loan loan);
