/* An image is put together on a stage, and appears in the store whole or not at all. */
#pragma once

#include "spec/image.h"

struct image_stage {
    struct arena *arena;
    const char *store;
    const char *path; /* an empty folder at first, on the store's file system */
    int lock;         /* keeps what is in the store from being collected */
};

#define scoped_image_stage __attribute__((cleanup(image_stage_close))) struct image_stage

/* Needs image_stage_close whether or not it succeeds. */
bool image_stage_open(struct image_stage *stage, struct arena *arena, const char *store,
                      struct error *error);
void image_stage_close(struct image_stage *stage);

/* The folder of a layer that is in the store or on the stage, or NULL. */
const char *image_stage_find(const struct image_stage *stage, const char *id);

/* Moves a finished layer's folder to its place. `blob` is the digest it came by, or NULL. */
bool image_stage_add(const struct image_stage *stage, const char *folder, const char *id,
                     const char *blob, struct error *error);

/* The digests, packed and unpacked, of the layers that need not be fetched again. */
string_list image_stage_known(const struct image_stage *stage);

/* Makes the tree, and gives it the image's name in place of any other. Fills in id and sizes. */
bool image_stage_publish(const struct image_stage *stage, struct image *image, struct error *error);
