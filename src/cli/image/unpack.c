/* A layer is hostile, so whatever reads it runs in a sandbox of its own. */
#include <signal.h>
#include <stdlib.h>

#include "base/companion.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/image/image.h"
#include "spec/units.h"
#include "store/image/image.h"
#include "store/image/layer.h"
#include "supervise/run.h"

#define INPUT "/input"
#define OUTPUT "/output"
#define UNPACKER "/hutch-unpack"

struct confined {
    const char *input;
    const char *unpacker; /* on the host, if it is needed */
    string_list words;
    const char *output; /* becomes the folder that it wrote to */
    struct result result;
};

static const char *text_of(struct arena *arena, const struct captured *stream)
{
    return text_trim(arena_strndup(arena, stream->size ? stream->bytes : "", stream->size));
}

static bool run_confined(const struct image_stage *stage, struct confined *task,
                         struct error *error)
{
    struct arena *arena = stage->arena;
    const struct origin origin = own_origin("hutch image");
    if (!(task->output = mkdtemp(arena_printf(arena, "%s/XXXXXX", stage->path))))
        return fail_errno(error, "write to %s", stage->store);
    struct spec spec = {.no_workspace = true, .chdir = OUTPUT, .secrets = SECRETS_SHOW};
    spec.max_output = 1000;
    *list_push(arena, &spec.paths) = (struct path_rule){ACCESS_RO, task->input, INPUT, origin};
    *list_push(arena, &spec.paths) = (struct path_rule){ACCESS_RW, task->output, OUTPUT, origin};
    if (task->unpacker)
        *list_push(arena, &spec.paths) =
            (struct path_rule){ACCESS_RO, task->unpacker, UNPACKER, origin};

    /* A run takes the signals over, and the pull goes on after it. */
    sigset_t signals;
    struct result *result = &task->result;
    result->arena = arena;
    sigprocmask(SIG_SETMASK, NULL, &signals);
    run_command(&(struct invocation){spec, {task->words}, .quiet = true}, STREAMS_CAPTURED, result);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    if (result->status == STATUS_EXITED && result->exit_code == 0)
        return true;
    return fail(error, "%s",
                result->status == STATUS_EXITED ? text_of(arena, &result->err)
                                                : result->message ?: "it failed");
}

const char *unpack_layer(const struct image_stage *stage, const char *path, const char *blob,
                         struct unpack_bound *bound, struct error *error)
{
    struct arena *arena = stage->arena;
    const char *words[] = {UNPACKER, format_count(arena, bound->total - bound->used), INPUT};
    struct confined task = {path,
                            companion_find(arena, "unpack", "libarchive-dev and libssl-dev", error),
                            .words = {words, COUNT(words)}};
    if (!task.unpacker)
        return NULL;
    if (!run_confined(stage, &task, error)) {
        if (task.result.exit_code == UNPACK_OVER_BOUND)
            fail(error,
                 "the image unpacks to more than %s, %s, with 4K counted for each entry; if you "
                 "trust it, allow more with `hutch image pull --disk SIZE`",
                 format_rough_size(arena, bound->total),
                 bound->was_asked ? "which --disk allows" : "the most for its packed size");
        return NULL;
    }

    string_list answer = text_split(arena, text_of(arena, &task.result.out), " ");
    uint64_t used;
    if (answer.count != 2 || !digest_digits(arena_printf(arena, "sha256:%s", answer.items[0])) ||
        !text_to_number(answer.items[1], bound->total - bound->used, &used))
        return fail(error, "the answer of %s cannot be read", task.unpacker), NULL;
    bound->used += used;
    const char *id = answer.items[0];
    return image_stage_find(stage, id) || image_stage_add(stage, task.output, id, blob, error)
               ? id
               : NULL;
}

const char *pack_folder(const struct image_stage *stage, const char *path, struct error *error)
{
    const char *tar = OUTPUT "/root.tar";
    const char *words[] = {"tar", "--sort=name", "--one-file-system", "-C", INPUT, "-cf", tar, "."};
    struct confined task = {path, .words = {words, COUNT(words)}};
    return run_confined(stage, &task, error) ? path_join(stage->arena, task.output, "root.tar")
                                             : NULL;
}
