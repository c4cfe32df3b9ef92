/* The flags that build the file system. Each adds to the plan's mounts, in the order given. */
#pragma once

#include "bwrap/flags.h"

bool flag_bind(const struct use *use, struct error *error);
bool flag_bind_fd(const struct use *use, struct error *error);
bool flag_data(const struct use *use, struct error *error);
bool flag_file(const struct use *use, struct error *error);
bool flag_proc(const struct use *use, struct error *error);
bool flag_dev(const struct use *use, struct error *error);
bool flag_tmpfs(const struct use *use, struct error *error);
bool flag_mqueue(const struct use *use, struct error *error);
bool flag_directory(const struct use *use, struct error *error);
bool flag_symlink(const struct use *use, struct error *error);
bool flag_seal(const struct use *use, struct error *error);
bool flag_chmod(const struct use *use, struct error *error);
bool flag_perms(const struct use *use, struct error *error);
bool flag_size(const struct use *use, struct error *error);
