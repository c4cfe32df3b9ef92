/* hutch's own program inside, as gVisor's init or as ssh's way through the proxy. */
#include <link.h>
#include <sys/auxv.h>

#include "base/files.h"
#include "base/path.h"
#include "planner/steps.h"

struct showing {
    struct planner *planner;
    const char *folder, *loader; /* inside */
    unsigned flags;
    struct origin origin;
};

static int show_library(struct dl_phdr_info *library, size_t size, void *data)
{
    (void)size;
    struct showing *showing = data;
    struct arena *arena = showing->planner->arena;
    const char *name = library->dlpi_name, *source = *name == '/' ? real_path(arena, name) : NULL;
    if (!source)
        return 0;
    const char *dest = path_join(arena, showing->folder, path_name(name));
    add_bind(showing->planner, source, dest, showing->flags, showing->origin);
    if (library->dlpi_addr == getauxval(AT_BASE))
        showing->loader = dest;
    return 0;
}

string_list add_own_program(struct planner *planner, const char *dest, unsigned flags,
                            struct origin origin)
{
    struct arena *arena = planner->arena;
    string_list words = {0};
    const char *program = real_path(arena, "/proc/self/exe");
    if (!program)
        return words;
    add_bind(planner, program, dest, flags, origin);

    /* An image has other shared libraries than the host, or none. */
    struct showing showing = {planner, arena_printf(arena, "%s-lib", dest), NULL, flags, origin};
    if (planner->plan->image && getauxval(AT_BASE))
        dl_iterate_phdr(show_library, &showing);
    if (showing.loader) {
        *list_push(arena, &words) = showing.loader;
        *list_push(arena, &words) = "--library-path";
        *list_push(arena, &words) = showing.folder;
    }
    *list_push(arena, &words) = dest;
    return words;
}
