/* The parts of a URL. Nothing is copied, so credentials stay where they were. */
#pragma once

#include "proxy/span.h"

struct url {
    struct span scheme;      /* empty if there is no "://" */
    struct span credentials; /* before the '@'; `bytes` is NULL if there is none */
    struct span authority;   /* the host and port */
    struct span path;        /* all the rest, with the query */
};

struct url url_split(struct span text);
