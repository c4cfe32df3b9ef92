#include "bwrap/flags.h"

#include "base/text.h"
#include "bwrap/descriptors.h"
#include "bwrap/operations.h"
#include "bwrap/settings.h"

#define AT(member) offsetof(struct line, member)

static bool apply_args(const struct use *use, struct error *error);

enum { DEV_BIND = MOUNT_WRITABLE | MOUNT_DEVICES, TRY = MOUNT_OPTIONAL };

/* clang-format off */
static const struct flag flags[] = {
    {"--help", "", "show this help",
     flag_action, LINE_HELP},
    {"--version", "", "show the version",
     flag_action, LINE_VERSION},
    {"--args", "FD", "read more flags from FD, separated by NUL",
     apply_args},
    {"--argv0", "VALUE", "give the command this name",
     flag_argv0},
    {"--level-prefix", "", "start messages with a syslog level, such as <3>",
     flag_turn_on, AT(level_prefix)},

    {"--unshare-all", "", "make every namespace",
     flag_unshare_all},
    {"--unshare-user", "", "make a user namespace; implied for all but root",
     flag_unshare_one, CLONE_NEWUSER},
    {"--unshare-user-try", "", "the same, if this host allows it",
     flag_turn_on, AT(tries_user_namespace)},
    {"--unshare-ipc", "", "make an ipc namespace",
     flag_unshare_one, CLONE_NEWIPC},
    {"--unshare-pid", "", "make a pid namespace",
     flag_unshare_one, CLONE_NEWPID},
    {"--unshare-net", "", "make a network namespace",
     flag_unshare_one, CLONE_NEWNET},
    {"--unshare-uts", "", "make a uts namespace",
     flag_unshare_one, CLONE_NEWUTS},
    {"--unshare-cgroup", "", "make a cgroup namespace",
     flag_unshare_one, CLONE_NEWCGROUP},
    {"--unshare-cgroup-try", "", "the same",
     flag_unshare_one, CLONE_NEWCGROUP},
    {"--share-net", "", "keep the host's network after all",
     flag_share_network},
    {"--uid", "UID", "the uid seen inside",
     flag_id, AT(plan.identity.uid), LAST_WINS},
    {"--gid", "GID", "the gid seen inside",
     flag_id, AT(plan.identity.gid), LAST_WINS},
    {"--hostname", "NAME", "the host name; needs --unshare-uts",
     flag_word, AT(plan.hostname), LAST_WINS},

    {"--chdir", "DIR", "where the command starts",
     flag_word, AT(plan.cwd), LAST_WINS},
    {"--clearenv", "", "unset every variable",
     flag_clear_variables},
    {"--setenv", "VAR VALUE", "set a variable",
     flag_variable},
    {"--unsetenv", "VAR", "unset a variable",
     flag_unset_variable},

    {"--bind", "SRC DEST", "show a path of the host's, writable",
     flag_bind, MOUNT_WRITABLE},
    {"--bind-try", "SRC DEST", "the same, if SRC exists",
     flag_bind, MOUNT_WRITABLE | TRY},
    {"--ro-bind", "SRC DEST", "show a path of the host's, read-only",
     flag_bind},
    {"--ro-bind-try", "SRC DEST", "the same, if SRC exists",
     flag_bind, TRY},
    {"--dev-bind", "SRC DEST", "show a path of the host's, with its devices",
     flag_bind, DEV_BIND},
    {"--dev-bind-try", "SRC DEST", "the same, if SRC exists",
     flag_bind, DEV_BIND | TRY},
    {"--bind-fd", "FD DEST", "show what FD is open on, writable",
     flag_bind_fd, MOUNT_WRITABLE},
    {"--ro-bind-fd", "FD DEST", "the same, read-only",
     flag_bind_fd},
    {"--bind-data", "FD DEST", "mount a copy of the data in FD",
     flag_data, MOUNT_WRITABLE, TAKES_PERMS},
    {"--ro-bind-data", "FD DEST", "the same, read-only",
     flag_data, 0, TAKES_PERMS},
    {"--proc", "DEST", "mount proc",
     flag_proc},
    {"--dev", "DEST", "mount a minimal /dev",
     flag_dev},
    {"--tmpfs", "DEST", "mount an empty tmpfs",
     flag_tmpfs, 0, TAKES_PERMS | TAKES_SIZE},
    {"--mqueue", "DEST", "mount the message queues",
     flag_mqueue},
    {"--dir", "DEST", "create a directory",
     flag_directory, 0, TAKES_PERMS},
    {"--file", "FD DEST", "create a file with the data in FD",
     flag_file, 0, TAKES_PERMS},
    {"--symlink", "SRC DEST", "create a link to SRC",
     flag_symlink},
    {"--chmod", "OCTAL PATH", "change the mode of what is there",
     flag_chmod},
    {"--remount-ro", "DEST", "make that one mount read-only",
     flag_seal},
    {"--perms", "OCTAL", "the mode of what the next flag creates",
     flag_perms, 0, TAKES_PERMS | TAKES_SIZE},
    {"--size", "BYTES", "the size of the next --tmpfs",
     flag_size, 0, TAKES_PERMS | TAKES_SIZE},

    {"--seccomp", "FD", "load the BPF program in FD; the last one wins",
     flag_only_filter, 0, LAST_WINS},
    {"--add-seccomp-fd", "FD", "load one more BPF program",
     flag_more_filter},
    {"--cap-drop", "CAP", "take a capability, or ALL, from root",
     flag_drop_capability},
    {"--new-session", "", "leave the caller's terminal",
     flag_turn_on, AT(new_session)},
    {"--die-with-parent", "", "end when the caller does",
     flag_turn_on, AT(die_with_parent)},
    {"--as-pid-1", "", "run the command as PID 1, with no init",
     flag_turn_on, AT(plan.loosened.no_init)},
    {"--info-fd", "FD", "write the pid and namespaces to FD, as JSON",
     flag_descriptor, AT(info_fd), LAST_WINS},
    {"--json-status-fd", "FD", "write them, and then the exit code, as JSON lines",
     flag_descriptor, AT(status_fd), LAST_WINS},
    {"--block-fd", "FD", "start the command when FD can be read",
     flag_descriptor, AT(block_fd), LAST_WINS},
};
/* clang-format on */

/* Ignoring one of these would build another sandbox than the one that was asked for. */
static const char *const refused[] = {
    "--cap-add",
    "--userns",
    "--userns2",
    "--pidns",
    "--userns-block-fd",
    "--disable-userns",
    "--assert-userns-disabled",
    "--overlay-src",
    "--overlay",
    "--tmp-overlay",
    "--ro-overlay",
    "--lock-file",
    "--sync-fd",
    "--exec-label",
    "--file-label",
    "--not-a-security-boundary",
};

static const struct flag *find_flag(const char *name, struct error *error)
{
    for (size_t i = 0; i < COUNT(flags); i++)
        if (same(flags[i].name, name))
            return &flags[i];

    fail(error, "Unknown option %s", name);
    for (size_t i = 0; i < COUNT(refused); i++)
        if (same(refused[i], name))
            fail(error, "%s is not supported by hutch-bwrap; use bubblewrap for this line", name);
    return NULL;
}

static size_t count_words(const struct flag *flag)
{
    return !flag->words[0] ? 0 : strchr(flag->words, ' ') ? 2 : 1;
}

static bool check_modifiers(const struct line *line, unsigned taken, struct error *error)
{
    if (line->perms && !(taken & TAKES_PERMS))
        return fail(error, "--perms must be followed by an option that creates a file");
    if (line->size && !(taken & TAKES_SIZE))
        return fail(error, "--size must be followed by --tmpfs");
    return true;
}

static void warn_of_repeat(struct line *line, const struct flag *flag)
{
    if (!list_has(&line->given, flag->name))
        *list_push(line->arena, &line->given) = flag->name;
    else
        *list_push(line->arena, &line->warnings) =
            arena_printf(line->arena, "Only the last %s option will take effect", flag->name);
}

static const char *const *take_words(string_list *words, size_t count)
{
    words->items += count;
    words->count -= count;
    words->capacity -= count;
    return words->items - count;
}

bool line_apply_flags(struct line *line, string_list *words, struct error *error)
{
    line->word_count += words->count;
    if (line->word_count > MAX_WORDS)
        return fail(error, "Exceeded maximum number of arguments %d", MAX_WORDS);

    while (line->action == LINE_RUN && words->count && words->items[0][0] == '-') {
        const char *name = *take_words(words, 1);
        if (same(name, "--"))
            break;
        const struct flag *flag = find_flag(name, error);
        if (!flag || !check_modifiers(line, flag->traits, error))
            return false;
        if (flag->traits & LAST_WINS)
            warn_of_repeat(line, flag);
        size_t count = count_words(flag);
        if (words->count < count)
            return fail(error, "%s takes %s", name, count == 1 ? "an argument" : "two arguments");
        if (!flag->apply(&(struct use){line, flag, take_words(words, count)}, error))
            return false;
    }
    return true;
}

/* As in bubblewrap, the command cannot come this way: what follows the flags is dropped. */
static bool apply_args(const struct use *use, struct error *error)
{
    struct line *line = use->line;
    if (line->in_args)
        return fail(error, "--args not supported in arguments file");
    size_t size;
    const char *data = descriptor_read(line->arena, use->words[0], "--args data", &size, error);
    if (!data)
        return false;

    string_list words = {0};
    for (size_t at = 0; at < size && words.count <= MAX_WORDS; at += strlen(data + at) + 1)
        *list_push(line->arena, &words) = data + at;
    line->in_args = true;
    bool applied = line_apply_flags(line, &words, error);
    line->in_args = false;
    return applied && check_modifiers(line, 0, error);
}

const char *line_help(struct arena *arena)
{
    struct buffer help = {.arena = arena};
    buffer_add_text(&help, "usage: bwrap [OPTIONS...] [--] COMMAND [ARGS...]\n\n");
    for (size_t i = 0; i < COUNT(flags); i++)
        buffer_printf(&help, "    %-26s%s\n",
                      arena_printf(arena, "%s %s", flags[i].name, flags[i].words), flags[i].help);
    buffer_add_text(&help, "\nHUTCH_MEMORY, HUTCH_PIDS, HUTCH_CPUS and HUTCH_TIMEOUT add limits. "
                           "See hutch-bwrap(1).\n");
    return buffer_text(&help);
}
