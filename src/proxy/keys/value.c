#include "proxy/keys/value.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/minmax.h"
#include "base/sha.h"
#include "proxy/encoding.h"

void key_value_wipe(struct key_value *value)
{
    explicit_bzero(value, sizeof *value);
}

static ssize_t read_from_file(char *bytes, size_t room, const struct key_plan *key)
{
    struct stat status;
    scoped_fd file = open_direct(AT_FDCWD, key->from, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    ssize_t size = file < 0 ? -1 : pread(file, bytes, room, (off_t)key->offset);
    /* In a file that has changed, another registry's token may be at that offset. */
    if (size < 0 || !key->size ||
        (fstat(file, &status) == 0 && stamp_same(stamp_of(&status), key->stamp)))
        return size;
    errno = ESTALE;
    return -1;
}

static ssize_t read_source(char *bytes, size_t room, const struct key_plan *key, char *const *env,
                           int output)
{
    if (key->source == KEY_FROM_FILE)
        return read_from_file(bytes, room, key);
    if (key->source == KEY_FROM_COMMAND) {
        ssize_t size = read(output, bytes, room);
        return size < 0 && errno == EAGAIN ? 0 : size;
    }
    const char *text = env_get(env, key->from) + key->offset;
    size_t size = strnlen(text, room);
    memcpy(bytes, text, size);
    return (ssize_t)size;
}

bool key_value_read(struct key_value *value, const struct key_plan *key, char *const *env,
                    int output, struct error *error)
{
    size_t room = MIN(key->size ?: SIZE_MAX, sizeof value->bytes);
    ssize_t size = read_source(value->bytes, room, key, env, output);
    if (size < 0)
        return fail_errno(error, "read %s", key->from);

    struct span text = {value->bytes, (size_t)size};
    span_skip(&text, BYTE_ORDER_MARK);
    text = span_trim(text);
    if ((size_t)size == sizeof value->bytes || text.size > MAX_KEY_SIZE)
        return fail(error, "a key has at most %d bytes", MAX_KEY_SIZE);
    if (key->encoding == KEY_IN_URL)
        text = decode_percent(text, value->bytes);
    if (key->encoding == KEY_IN_BASE64 && !(text = decode_base64(text, value->bytes)).bytes)
        return fail(error, "it is not in base64");
    /* A line break would start a header field of its own. */
    for (size_t i = 0; i < text.size; i++)
        if (iscntrl((unsigned char)text.bytes[i]))
            return fail(error, "a key is one line, with no control character");
    value->span = text;
    return text.size || fail(error, "it is empty");
}

/* Such as "sk-ant-api03-" or "github_pat_": short words, with most of the key still to come. */
static size_t public_prefix(struct span value)
{
    enum { MAX_WORD = 7, MAX_PREFIX = 14 };
    size_t size = 0;
    for (struct span rest = value;; size = value.size - rest.size) {
        struct span word = span_take_until(&rest, "-_"), digits = word;
        bool is_word = span_take_until(&digits, DIGITS).size > 1 && span_only(digits, DIGITS) &&
                       word.size <= MAX_WORD && span_only(word, SMALL_LETTERS DIGITS);
        span_take(&rest, rest.size != 0);
        if (!is_word || rest.size < MIN_DISTINCT_SIZE || value.size - rest.size > MAX_PREFIX)
            return size;
    }
}

const char *key_stand_in(struct arena *arena, const char *name, struct span value)
{
    size_t size = MAX(value.size, MIN_DISTINCT_SIZE), prefix = public_prefix(value);
    char *stand_in = memcpy(arena_alloc(arena, size + 1), value.bytes, prefix);
    unsigned char hash[SHA256_SIZE];
    for (size_t at = prefix; at < size; at++) {
        size_t place = (at - prefix) % sizeof hash;
        if (!place)
            sha_hash(&at, sizeof at, name, strlen(name), sizeof hash, hash);
        stand_in[at] = "0123456789abcdef"[hash[place] & 15];
    }
    /* Clients take USER:PASSWORD apart. */
    const char *colon = memchr(value.bytes, ':', value.size);
    if (colon && colon < value.bytes + value.size - 1)
        stand_in[colon - value.bytes] = ':';
    return stand_in;
}
