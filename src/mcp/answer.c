#include "mcp/answer.h"

#include "base/text.h"
#include "report/report.h"

static void end_line(struct buffer *text)
{
    if (text->size && text->bytes[text->size - 1] != '\n')
        buffer_add_text(text, "\n");
}

static void add_stream(struct buffer *text, const char *name, const struct captured *stream)
{
    if (!stream->size)
        return;
    buffer_printf(text, "%s:\n", name);
    buffer_add_utf8(text, stream->bytes, stream->size);
    end_line(text);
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
    add_stream(text, "stdout", &result->out);
    add_stream(text, "stderr", &result->err);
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

json_t *answer_with_result(enum tool tool, struct result *result)
{
    struct buffer text = {.arena = result->arena};
    if (tool == TOOL_CHANGES && result->exit_code == 0)
        add_diff(&text, result);
    else
        add_account(&text, result);

    json_t *whole = answer(json_stringn_nocheck(text.bytes, text.size), result->exit_code != 0);
    json_object_set_new(whole, "structuredContent", report_json(result));
    return whole;
}

json_t *answer_with_refusal(const struct error *why)
{
    scoped_arena scratch = {0};
    return answer(json_text(arena_printf(&scratch, "Nothing was run: %s.", why->text)), true);
}
