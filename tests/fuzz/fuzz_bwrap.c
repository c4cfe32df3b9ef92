/* Arguments separated by NUL. After a byte of 0xff comes what descriptors 100 and 101 hold. */
#include <assert.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "bwrap/line.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void offer(int number, const uint8_t *data, size_t size)
{
    scoped_fd file = memfd_create("data", MFD_CLOEXEC);
    bool offered = write_all(file, data, size) && lseek(file, 0, SEEK_SET) == 0 &&
                   dup2(file, number) == number;
    assert(offered);
}

static void check_plan(struct arena *arena, const struct line *line)
{
    const struct plan *plan = &line->plan;
    assert(plan->argv.count && same(plan_getenv(plan, "PWD"), plan->cwd));
    assert(!plan->hostname || !(plan->loosened.shared_namespaces & CLONE_NEWUTS));
    assert(plan->limits.pids == 9 && !(plan->loosened.shared_namespaces & CLONE_NEWPID));
    assert(!plan->loosened.traceable_init || !plan->extra_filters.count);
    each (mount, &plan->mounts) {
        assert(same(mount->dest, path_clean(arena, mount->dest)));
        assert(mount->kind != MOUNT_BIND || mount->source[0] == '/');
        assert(!starts_with(mount->origin.label, "--ro-") || !(mount->flags & MOUNT_WRITABLE));
    }
    each (variable, &plan->env)
        assert(variable->name[0] && !strchr(variable->name, '='));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* No flag can claim a descriptor that is close-on-exec, which keeps the fuzzer's own safe. */
    int closed = close_range(0, ~0U, CLOSE_RANGE_CLOEXEC);
    assert(closed == 0);
    const uint8_t *mark = memchr(data, 0xff, size);
    size_t length = mark ? (size_t)(mark - data) : size, skipped = length + (mark != NULL);
    offer(100, data + skipped, size - skipped);
    offer(101, data + skipped, size - skipped);

    scoped_arena arena = {0};
    char *text = memcpy(arena_alloc(&arena, length + 1), data, length);
    LIST(char *) words = {0};
    for (size_t at = 0; at < length; at += strlen(text + at) + 1)
        *list_push(&arena, &words) = text + at;
    *list_push(&arena, &words) = NULL;

    struct line line;
    struct error error = {0};
    if (!line_read(&line, &arena, words.items, (char *[]){"HUTCH_PIDS=9", "A=1", NULL}, &error))
        assert(error.text[0]);
    else if (line.action == LINE_RUN)
        check_plan(&arena, &line);
    return 0;
}
