/* A lasting sandbox's side of store/draft/holder.h: it lends its draft to one command at a time. */
#pragma once

#include "supervise/box.h"

/* The zero value is none. While one is open no job starts, and no box is built. */
struct draft_loan {
    bool is_open;
    int borrower;
    char wanted; /* 0 until the borrower has said, and again once that is granted */
    struct pollfd event;
    struct arena arena;
    string_list paused; /* the numbers that the processes have inside */
};

void loan_watch(struct draft_loan *loan, struct box *box, struct loop *loop);
void loan_serve(struct draft_loan *loan, struct box *box);

/* Grants a release, once the box is gone. */
void loan_advance(struct draft_loan *loan, const struct box *box);

void loan_close(struct draft_loan *loan, const struct box *box);
