/* The caller's settings for pip, npm and Go, and its .netrc, read in the order in which those
 * programs read them. */
#pragma once

#include "base/stamp.h"
#include "planner/steps.h"
#include "proxy/span.h"

/* The spans point into the environment or a file, so no password is copied by reading it. */
struct config_entry {
    struct span section, key, value;
    const char *file; /* NULL for a variable, whose name is the key */
};

struct config_file {
    struct span text;
    const char *path;
    struct stamp stamp;
};

struct config {
    LIST(struct config_entry) entries; /* a later one overrides an earlier one */
    LIST(struct config_file) files;    /* wiped when it is dropped, since every fork gets a copy */
};

#define scoped_config __attribute__((cleanup(config_drop))) struct config

bool config_read_pip(struct planner *planner, struct config *config);
bool config_read_npm(struct planner *planner, struct config *config);
bool config_read_go(struct planner *planner, struct config *config);

/* The files of uv and Yarn, read only roughly: their keys are right, but not their values. */
bool config_skim_others(struct planner *planner, struct config *config);

/* Its entries have the machine as their section, and the first one counts. */
bool config_read_netrc(struct planner *planner, struct config *config);

void config_drop(struct config *config);

/* DIALECT_FLAT gives each line's key, which is enough to skim TOML and YAML. */
enum config_dialect { DIALECT_PIP, DIALECT_NPM, DIALECT_NETRC, DIALECT_GO, DIALECT_FLAT };

void config_parse(struct config *config, struct arena *arena, enum config_dialect dialect,
                  struct span text, const char *file);
