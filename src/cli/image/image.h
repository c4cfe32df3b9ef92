/* What the files of `hutch image` share, and how the other commands come by their image. */
#pragma once

#include "spec/options.h"
#include "store/image/stage.h"

/* The store's folder, without links. It need not exist. */
const char *image_store(struct arena *arena, const struct invocation *invocation);

/*
 * Finds the image that the spec names, and holds it for as long as this process lives. Settles
 * what depends on it: the workspace, and the command if none is given.
 */
bool image_choose(struct invocation *invocation, struct arena *arena, enum audience audience,
                  struct error *error);

/* Stores `source` under the name that `image` has, or else under its own. */
bool image_pull(struct image *image, const struct invocation *invocation, const char *source,
                struct arena *arena, struct error *error);

/* `hutch image build`. Gives the exit code. */
int image_build(struct invocation *invocation, const char *name, struct arena *arena);

/* fetch.c */

/* Has skopeo fetch `reference`. `blobs` gets the file of each layer, which is empty if it is held.
 */
bool image_fetch(const struct image_stage *stage, const struct invocation *invocation,
                 const char *reference, struct image *image, string_list *blobs,
                 struct error *error);

/* unpack.c. Both work in a sandbox that can write to one new folder, and read `path`. */

struct unpack_bound {
    uint64_t total, used;
    bool was_asked; /* with --disk */
};

/* Puts the layer on the stage, and gives its digest; or NULL. `blob` is as for image_stage_add. */
const char *unpack_layer(const struct image_stage *stage, const char *path, const char *blob,
                         struct unpack_bound *bound, struct error *error);

/* Gives the path of a tar of the folder, or NULL. */
const char *pack_folder(const struct image_stage *stage, const char *path, struct error *error);
