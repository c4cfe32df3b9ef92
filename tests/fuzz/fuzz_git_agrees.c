/* hutch reads a configuration as the real git does, and an index too unless it refuses that. */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "workspace/git/formats/config.h"
#include "workspace/git/formats/index.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Appends the records that it prints, which end in NULs. False if it fails. */
static bool shell(struct arena *arena, const char *text, const char *word, string_list *records)
{
    int ends[2], status;
    pid_t pid;
    posix_spawn_file_actions_t actions;
    const char *words[] = {"sh", "-c", text, word, NULL};
    const char *env[] = {"PATH=/usr/bin:/bin", "GIT_DIR=.git", "GIT_INDEX_FILE=.git/input", NULL};
    bool has_started =
        pipe2(ends, O_CLOEXEC) == 0 && posix_spawn_file_actions_init(&actions) == 0 &&
        posix_spawn_file_actions_adddup2(&actions, ends[1], 1) == 0 &&
        posix_spawn_file_actions_addopen(&actions, 2, "/dev/null", O_WRONLY, 0) == 0 &&
        posix_spawn(&pid, "/bin/sh", &actions, NULL, (char **)words, (char **)env) == 0;
    assert(has_started);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    size_t size = 0;
    const char *output = read_all(arena, ends[0], 1 << 24, &size);
    close(ends[0]);
    for (size_t at = 0; at < size; at += strlen(output + at) + 1)
        *list_push(arena, records) = output + at;
    return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0;
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    scoped_arena arena = {0};
    bool is_made = shell(&arena, "git init -q --template= && cp \"$0\"/sharedindex.* .git",
                         (*argv)[*argc - 1], &(string_list){0});
    assert(is_made);
    return 0;
}

/* Before 2.45, git turns each blank between the words of a value into a space. */
static const char *with_spaces(struct arena *arena, const char *record)
{
    char *copy = arena_strdup(arena, record);
    for (char *blank; (blank = strpbrk(copy, "\t\r"));)
        *blank = ' ';
    return copy;
}

static void compare_config(struct arena *arena, const char *bytes, size_t size)
{
    config_list ours = {0};
    string_list theirs = {0};
    bool is_sound = gitconfig_parse(arena, bytes, size, &ours);
    if (!shell(arena, "exec git config -f .git/input --list -z", NULL, &theirs))
        return;
    assert(is_sound && ours.count == theirs.count);
    for (size_t i = 0; i < ours.count; i++) {
        const struct config_entry *entry = &ours.items[i];
        struct buffer record = {.arena = arena};
        if (entry->subsection)
            buffer_printf(&record, "%s.%s.", entry->section, entry->subsection);
        else if (entry->section[0] || theirs.items[i][0] == '.')
            buffer_printf(&record, "%s.", entry->section);
        buffer_printf(&record, entry->value ? "%s\n%s" : "%s", entry->name, entry->value);
        assert(same(with_spaces(arena, buffer_text(&record)), with_spaces(arena, theirs.items[i])));
    }
}

/* Git lists "MODE HASH STAGE<tab>PATH". To list a sparse index it would need the trees. */
static void compare_index(struct arena *arena, const char *bytes, size_t size)
{
    struct index index = {.hash_size = SHA1_SIZE};
    string_list ours = {0}, theirs = {0};
    if (!index_parse(&index, arena, bytes, size, ".git"))
        return;
    each (entry, &index.entries) {
        if (entry->kind == ENTRY_FOLDER)
            return;
        struct buffer record = {.arena = arena};
        buffer_printf(&record, "%d ", entry->kind == ENTRY_GITLINK);
        for (size_t i = 0; i < SHA1_SIZE; i++)
            buffer_printf(&record, "%02x", entry->hash[i]);
        *list_push(arena, &ours) = arena_printf(arena, "%s\t%s", record.bytes, entry->path);
    }
    if (!shell(arena, "exec git ls-files --stage -z", NULL, &theirs))
        return;
    each (record, &theirs) {
        char *hash;
        bool is_gitlink = (strtoul(*record, &hash, 8) & S_IFMT) == 0160000;
        const char *path = strchr(hash, '\t');
        assert(list_has(&ours, arena_printf(arena, "%d%.41s%s", is_gitlink, hash, path)));
    }
    assert(index.split || ours.count == theirs.count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_arena arena = {0};
    scoped_fd input = open(".git/input", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool is_written = write_all(input, data, size);
    assert(is_written);
    if (size >= 4 && memcmp(data, "DIRC", 4) == 0)
        compare_index(&arena, (const char *)data, size);
    else
        compare_config(&arena, (const char *)data, size);
    return 0;
}
