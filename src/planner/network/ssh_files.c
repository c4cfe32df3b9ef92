#include "planner/network/ssh_files.h"

#include <fnmatch.h>

#include "base/sha.h"
#include "proxy/encoding.h"
#include "proxy/host.h"

/* In ssh's patterns a bracket is only itself. */
static bool fits(const char *pattern, const char *name)
{
    char escaped[2 * (MAX_HOST + sizeof "*.[]:65535")], *next = escaped;
    if (2 * strlen(pattern) >= sizeof escaped)
        return false;
    for (; *pattern; *next++ = *pattern++)
        if (*pattern == '[')
            *next++ = '\\';
    *next = '\0';
    return fnmatch(escaped, name, FNM_CASEFOLD) == 0;
}

/* Either may be the pattern. */
static bool fits_any(const char *word, const string_list *names)
{
    each (name, names)
        if (fits(word, *name) || fits(*name, word))
            return true;
    return false;
}

/* With HashKnownHosts a name is written as |1|SALT|HASH, where the hash is an HMAC (RFC 2104). */
static bool hashes_any(const char *word, const string_list *names)
{
    char salt[SHA_BLOCK_SIZE] = {0}, wanted[SHA_BLOCK_SIZE] = {0};
    unsigned char inner[SHA_BLOCK_SIZE], outer[SHA_BLOCK_SIZE], hash[SHA1_SIZE];
    struct span rest = span_of(word + strlen("|1|"));
    if (rest.size > SHA_BLOCK_SIZE)
        return false;
    decode_base64(span_take_until(&rest, "|"), salt);
    span_skip(&rest, "|");
    decode_base64(rest, wanted);
    for (size_t i = 0; i < sizeof salt; i++) {
        inner[i] = (unsigned char)salt[i] ^ 0x36;
        outer[i] = (unsigned char)salt[i] ^ 0x5c;
    }
    each (name, names) {
        sha_hash(inner, sizeof inner, *name, strlen(*name), SHA1_SIZE, hash);
        sha_hash(outer, sizeof outer, hash, sizeof hash, SHA1_SIZE, hash);
        if (memcmp(hash, wanted, sizeof hash) == 0)
            return true;
    }
    return false;
}

/* A line is [@MARKER] NAMES TYPE KEY [COMMENT]. */
void ssh_take_host_keys(struct ssh *ssh, const string_list *lines)
{
    each (line, lines) {
        string_list words = text_split(ssh->arena, *line, " \t");
        size_t first = words.count && words.items[0][0] == '@';
        if (words.count < first + 3 || words.items[0][0] == '#')
            continue;
        bool is_wanted = ssh->wants_every_key;
        string_list names = text_split(ssh->arena, words.items[first], ",");
        each (name, &names)
            is_wanted |= (starts_with(*name, "|1|") ? hashes_any : fits_any)(*name, &ssh->names);
        words.count = first + 3;
        if (is_wanted)
            buffer_printf(&ssh->known_hosts, "%s\n", text_join(ssh->arena, &words, " "));
    }
}

/* A Host block of ~/.ssh/config, with only the settings that say where it leads. */
struct block {
    string_list patterns, settings;
    bool leads_to_allowed;
};

static void end_block(struct ssh *ssh, const struct block *block)
{
    string_list kept = {0};
    bool is_wanted = false;
    each (pattern, &block->patterns) {
        bool is_allowed = block->leads_to_allowed || fits_any(*pattern, &ssh->hosts);
        is_wanted |= is_allowed;
        if (is_allowed || **pattern == '!')
            *list_push(ssh->arena, &kept) = *pattern;
    }
    if (is_wanted && block->settings.count)
        buffer_printf(&ssh->config, "Host %s\n%s\n", text_join(ssh->arena, &kept, " "),
                      text_join(ssh->arena, &block->settings, "\n"));
}

/* A Match block has no patterns here, and so is left out. */
void ssh_take_aliases(struct ssh *ssh, const string_list *lines)
{
    struct block block = {text_split(ssh->arena, "*", " ")};
    each (line, lines) {
        string_list words = text_split(ssh->arena, *line, " \t=\"");
        if (words.count < 2)
            continue;
        struct span key = span_of(words.items[0]);
        if (span_is(key, "host") || span_is(key, "match")) {
            end_block(ssh, &block);
            block = (struct block){0};
        }
        for (size_t i = 1; span_is(key, "host") && i < words.count && *words.items[i] != '#'; i++)
            *list_push(ssh->arena, &block.patterns) = words.items[i];
        if (span_is(key, "hostname"))
            block.leads_to_allowed = fits_any(words.items[1], &ssh->hosts);
        if (span_is(key, "hostname") || span_is(key, "port") || span_is(key, "user"))
            *list_push(ssh->arena, &block.settings) =
                arena_printf(ssh->arena, "    %s %s", words.items[0], words.items[1]);
    }
    end_block(ssh, &block);
}
