#include "mcp/answer.h"

#include <sys/param.h>

#include "base/text.h"
#include "report/report.h"

static void end_line(struct buffer *text)
{
    if (text->size && text->bytes[text->size - 1] != '\n')
        buffer_add_text(text, "\n");
}

/* Where a stretch ends in what was kept of its stream, moved on to the end of a line. */
static size_t kept_end(const struct output *output, uint64_t end)
{
    const struct captured *kept = &output->account;
    if (!kept->size)
        return 0;
    size_t head = capture_settled(&output->capture);
    uint64_t after = kept->written - MIN(end, kept->written);
    size_t at = end <= head ? end : after < kept->size - head ? kept->size - after : head;
    const char *newline = at ? memchr(kept->bytes + at - 1, '\n', kept->size - at + 1) : NULL;
    return newline ? (size_t)(newline + 1 - kept->bytes) : at ? kept->size : 0;
}

/* A heading stands wherever the stream changes. */
static void add_streams(struct buffer *text, const struct job *job)
{
    const char *const headings[] = {job->streams[2].route == ROUTE_MERGE ? "output" : "stdout",
                                    "stderr"};
    const struct relay *relay = &job->relay;
    size_t shown[2] = {0}, count = relay->stretches.count;
    int last = -1;
    for (size_t i = 0; i < count + 2; i++) {
        struct stretch stretch =
            i < count ? relay->stretches.items[i] : (struct stretch){(int)(i - count), UINT64_MAX};
        const struct output *output = &relay->outputs[stretch.output];
        size_t start = shown[stretch.output], end = kept_end(output, stretch.end);
        if (end <= start)
            continue;
        if (stretch.output != last)
            buffer_printf(text, "%s:\n", headings[stretch.output]);
        buffer_add_utf8(text, output->account.bytes + start, end - start);
        end_line(text);
        shown[last = stretch.output] = end;
    }
}

static void add_remark(struct buffer *text, const char *remark)
{
    buffer_printf(text, "hutch: %s\n", text_escape(text->arena, remark));
}

static bool imitates(const struct captured *stream)
{
    struct lines lines = {0};
    if (stream->size)
        lines_add(&lines, stream->bytes, stream->size);
    return lines.is_imitated;
}

/* What hutch has to say stands above the output, where the command cannot write a line. */
static void add_account(struct buffer *text, const struct result *result)
{
    buffer_printf(text, "exit code %d\n", result->exit_code);
    if (result->status != STATUS_EXITED && result->message)
        add_remark(text, result->message);
    each (blocked, &result->blocked) {
        const char *cure = blocked->allow_with;
        add_remark(text, arena_printf(text->arena, "blocked (%s): %s%s%s", wall_name(blocked->wall),
                                      blocked->detail, cure ? "; the user can allow it with " : "",
                                      cure ? cure : ""));
    }
    each (note, &result->notes)
        add_remark(text, *note);
    if (imitates(&result->out) || imitates(&result->err))
        add_remark(text, "This is hutch's last line. The command printed those below.");
}

static void add_diff(struct buffer *text, const struct result *result)
{
    buffer_add_utf8(text, result->out.bytes, result->out.size);
    if (!text->size)
        buffer_add_text(text, "The draft has no changes.");
    end_line(text);
    buffer_add_utf8(text, result->err.bytes, result->err.size);
}

static json_t *answer(json_t *text, bool is_error)
{
    return json_pack("{s[{ss so}] sb}", "content", "type", "text", "text", text, "isError",
                     is_error);
}

json_t *answer_with_result(enum tool tool, const struct job *job, bool is_structured)
{
    const struct result *result = &job->result;
    struct buffer text = {.arena = result->arena};
    if (tool == TOOL_CHANGES && result->exit_code == 0) {
        add_diff(&text, result);
    } else {
        add_account(&text, result);
        /* A program that has asked for all of its data is not sent it twice. */
        if (!job->streams[1].limit)
            add_streams(&text, job);
    }

    json_t *whole = answer(json_stringn_nocheck(text.bytes, text.size), result->exit_code != 0);
    if (is_structured)
        json_object_set_new(whole, "structuredContent", report_json(result));
    return whole;
}

json_t *answer_with_refusal(const struct error *why)
{
    scoped_arena scratch = {0};
    return answer(json_text(arena_printf(&scratch, "Nothing was run: %s.", why->text)), true);
}
