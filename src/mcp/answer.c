#include "mcp/answer.h"

#include <inttypes.h>

#include "base/minmax.h"
#include "base/text.h"
#include "mcp/base64.h"
#include "report/report.h"
#include "sandbox/init/file_tool.h"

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

static void add_findings(struct buffer *text, const struct result *result)
{
    each (blocked, &result->blocked) {
        const char *cure = blocked->allow_with;
        add_remark(text, arena_printf(text->arena, "blocked (%s): %s%s%s", wall_name(blocked->wall),
                                      blocked->detail, cure ? "; the user can allow it with " : "",
                                      cure ? cure : ""));
    }
    each (note, &result->notes)
        add_remark(text, *note);
}

/* What hutch has to say stands above the output, where the command cannot write a line. */
static void add_remarks(struct buffer *text, const struct result *result)
{
    add_findings(text, result);
    if (imitates(&result->out) || imitates(&result->err))
        add_remark(text, "This is hutch's last line. The command printed those below.");
}

static void add_account(struct buffer *text, const struct result *result)
{
    buffer_printf(text, "exit code %d\n", result->exit_code);
    if (result->status != STATUS_EXITED && result->message)
        add_remark(text, result->message);
    add_remarks(text, result);
}

static void add_diff(struct buffer *text, const struct result *result, bool has_paths)
{
    add_findings(text, result);
    buffer_add_utf8(text, result->out.bytes, result->out.size);
    if (!result->out.size)
        buffer_add_text(text, has_paths ? "The draft has no changes there."
                                        : "The draft has no changes.");
    end_line(text);
    buffer_add_utf8(text, result->err.bytes, result->err.size);
}

static json_t *answer(json_t *text, bool is_error)
{
    return json_pack("{s[{ss so}] sb}", "content", "type", "text", "text", text, "isError",
                     is_error);
}

/* A file's content is a block of its own, so that nothing in it can pass for hutch's word. */
static json_t *answer_with_file(const struct result *result)
{
    struct buffer remarks = {result->arena}, content = {result->arena};
    const struct captured *out = &result->out;
    if (result->err.size)
        add_remark(&remarks, arena_strndup(result->arena, result->err.bytes, result->err.size));
    add_findings(&remarks, result);

    json_t *blocks = json_array();
    const char *type = picture_type(out->bytes, out->size);
    (type ? base64_encode : buffer_add_utf8)(&content, out->bytes, out->size);
    if (!type && content.size != out->size)
        add_remark(&remarks,
                   "The file is not UTF-8: U+FFFD stands for each byte that does not fit.");
    if (type)
        json_array_append_new(blocks, json_pack("{ss ss ss}", "type", "image", "mimeType", type,
                                                "data", content.bytes));
    else if (content.size)
        json_array_append_new(blocks, json_pack("{ss so}", "type", "text", "text",
                                                json_stringn_nocheck(content.bytes, content.size)));
    if (remarks.size)
        json_array_append_new(blocks, json_pack("{ss so}", "type", "text", "text",
                                                json_text(text_trim(remarks.bytes))));
    return json_pack("{so sb}", "content", blocks, "isError", result->exit_code != 0);
}

json_t *answer_with_job(const struct look *look, const struct result *result, bool is_structured)
{
    struct buffer text = {result->arena};
    buffer_printf(&text, "job %" PRIu64 " %s", look->job->number,
                  look->saw_end ? "ended, " : "running\n");
    (look->saw_end ? add_account : add_remarks)(&text, result);
    if (result->out.size) {
        buffer_add_text(&text, "output:\n");
        buffer_add_utf8(&text, result->out.bytes, result->out.size);
    }
    json_t *whole = answer(json_stringn_nocheck(text.bytes, text.size),
                           result->exit_code && !look->job->was_killed);
    if (is_structured) {
        json_t *object = report_json(result);
        json_object_set_new(object, "job", json_integer((json_int_t)look->job->number));
        if (!look->saw_end)
            json_object_update_new(object, json_pack("{ss sn}", "status", "running", "exit_code"));
        json_object_set_new(whole, "structuredContent", object);
    }
    return whole;
}

json_t *answer_with_result(const struct tool_use *use, const struct job *job, bool is_structured)
{
    const struct result *result = &job->result;
    struct buffer text = {.arena = result->arena};
    if (is_file_tool(use->tool) && result->status == STATUS_EXITED)
        return answer_with_file(result);
    if (use->tool == TOOL_CHANGES && result->exit_code == 0) {
        add_diff(&text, result, json_array_size(use->paths));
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
