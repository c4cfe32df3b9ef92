/*
 * Reads, writes or edits one file, in place of a job's program. The process is confined as for any
 * command, so it has a command's view and rights. It needs no program inside, and saves an exec.
 *
 *     hutch:file read PATH FIRST LINES BYTES   prints those lines, or a whole picture
 *     hutch:file write PATH                    takes the content from standard input
 *     hutch:file keep PATH STALE               removes STALE, and writes if there is ample room
 *     hutch:file edit PATH SIZE                takes the old text, of that size, and then the new
 *
 * Remarks and errors go to standard error.
 */
#pragma once

#include "base/arena.h"

#define FILE_TOOL "hutch:file"

/* As base64 this is 5 MB, the most that the models' APIs take. */
enum { MAX_PICTURE = 3750000 };

/* The media type of the picture that starts with these bytes, or NULL. */
const char *picture_type(const char *bytes, size_t size);

/* Gives the exit code. */
int file_tool_main(const string_list *argv, struct arena *arena);
