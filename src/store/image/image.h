/*
 * The store of images. docs/images.md gives the format.
 *
 * Each layer is unpacked once. An image's tree has its own folders, and a hard link to the file
 * that wins at each path. So a sandbox mounts one folder however many layers there are, and needs
 * nothing of the file system but hard links. Nothing is changed once it has been renamed into
 * place.
 */
#pragma once

#include <jansson.h>

#include "spec/image.h"

enum { IMAGE_FORMAT = 1, MAX_LAYERS = 256, MAX_IMAGE_RECORD = 4 << 20, DIGEST_DIGITS = 64 };

bool image_check_name(const char *name, struct error *error);

/* The link in the store that gives a tree this name. NAME and NAME:latest are one. */
const char *image_link(struct arena *arena, const char *store, const char *name);

/* All the names, sorted. */
string_list image_names(struct arena *arena, const char *store);

/* Only reads. The error's code is ENOENT if the store has no such image. */
bool image_open(struct image *image, struct arena *arena, const char *store, const char *name,
                struct error *error);

/* Reads the record of a tree, with or without a name. Takes no lock. */
bool image_read(struct image *image, struct arena *arena, const char *store, const char *id,
                struct error *error);

/* Takes the layers, variables and command from an OCI configuration, which may be hostile. */
bool image_from_config(struct image *image, struct arena *arena, const json_t *config,
                       struct error *error);

/* The record, as an OCI configuration with only those parts, and without the sizes. */
json_t *image_record(const struct image *image);

/* The hexadecimal part of "sha256:...", or NULL if that is not what `digest` is. */
const char *digest_digits(const char *digest);

/* Opens the lock that all who write to the store take. Fails if the format is not ours. */
int image_store_lock(struct arena *arena, const char *store, struct error *error);
