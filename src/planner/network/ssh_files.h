/* What ssh's config and known_hosts files say about some hosts, and about no others. */
#pragma once

#include "base/text.h"

struct ssh {
    struct arena *arena; /* for what does not go inside */
    string_list hosts;   /* those that ssh may reach, as patterns */
    string_list names;   /* the same as known_hosts has them: HOST, or [HOST]:PORT */
    bool wants_every_key;
    struct buffer config, known_hosts;
};

/* These add to `config` and to `known_hosts`. */
void ssh_take_aliases(struct ssh *ssh, const string_list *lines);
void ssh_take_host_keys(struct ssh *ssh, const string_list *lines);
