/* `hutch mcp`: one client on standard input and output, until it goes away. */
#pragma once

#include "spec/spec.h"

/* False if the server could not start, or could not go on. */
bool server_run(struct spec *spec, struct arena *arena, int *exit_code, struct error *error);
