#include "bwrap/flags.h"

#include <cap-ng.h>
#include <strings.h>

#include "base/text.h"

static void *field_of(const struct use *use)
{
    return (char *)use->line + use->flag->value;
}

static bool flag_turn_on(const struct use *use)
{
    *(bool *)field_of(use) = true;
    return true;
}

static bool flag_word(const struct use *use)
{
    *(const char **)field_of(use) = use->words[0];
    return true;
}

static bool flag_action(const struct use *use)
{
    use->line->action = use->flag->value;
    return true;
}

static bool flag_argv0(const struct use *use)
{
    if (use->line->argv0)
        return fail(use->error, "--argv0 used multiple times");
    use->line->argv0 = use->words[0];
    return true;
}

static bool flag_unshare_one(const struct use *use)
{
    use->line->unshared |= (int)use->flag->value;
    return true;
}

static bool flag_unshare_all(const struct use *use)
{
    use->line->unshared |= UNSHARE_ALL;
    use->line->tries_user_namespace = true;
    return true;
}

static bool flag_share_network(const struct use *use)
{
    use->line->unshared &= ~CLONE_NEWNET;
    return true;
}

static bool flag_id(const struct use *use)
{
    uint64_t number;
    if (!text_to_number(use->words[0], UINT32_MAX - 1, &number))
        return fail(use->error, "Invalid %s: %s", use->flag->name + strlen("--"), use->words[0]);
    *(id_t *)field_of(use) = (id_t)number;
    return true;
}

static bool flag_clear_variables(const struct use *use)
{
    use->line->plan.env.count = 0;
    return true;
}

static bool check_name(const struct use *use)
{
    const char *name = use->words[0];
    return (name[0] && !strchr(name, '=')) ||
           fail(use->error, "%s failed: '%s' is not a name", use->flag->name + strlen("--"), name);
}

static bool flag_variable(const struct use *use)
{
    if (!check_name(use))
        return false;
    plan_setenv(&use->line->plan, use->line->arena, use->words[0], use->words[1], NULL);
    return true;
}

static bool flag_unset_variable(const struct use *use)
{
    struct plan *plan = &use->line->plan;
    size_t kept = 0;
    each (variable, &plan->env)
        if (!same(variable->name, use->words[0]))
            plan->env.items[kept++] = *variable;
    plan->env.count = kept;
    return check_name(use);
}

static bool push_filter(const struct use *use)
{
    struct line *line = use->line;
    size_t size;
    const char *data =
        descriptor_read(line->arena, use->words[0], "seccomp data", &size, use->error);
    if (!data)
        return false;
    size_t count = size / sizeof(struct sock_filter);
    if (size % sizeof(struct sock_filter))
        return fail(use->error, "Invalid seccomp data, must be multiple of 8");
    if (count > BPF_MAXINSNS)
        return fail(use->error, "Invalid seccomp data, must have at most %d instructions",
                    BPF_MAXINSNS);

    *list_push(line->arena, &line->plan.extra_filters) = (struct sock_fprog){
        .len = (unsigned short)count,
        .filter = memcpy(arena_alloc(line->arena, size + 1), data, size),
    };
    return true;
}

static bool flag_only_filter(const struct use *use)
{
    struct line *line = use->line;
    if (!line->has_only_filter && line->plan.extra_filters.count)
        return fail(use->error, "--seccomp cannot be combined with --add-seccomp-fd");
    line->has_only_filter = true;
    line->plan.extra_filters.count = 0;
    return push_filter(use);
}

static bool flag_more_filter(const struct use *use)
{
    if (use->line->has_only_filter)
        return fail(use->error, "--add-seccomp-fd cannot be combined with --seccomp");
    return push_filter(use);
}

/* Of --cap-add and --cap-drop, the later one wins. */
static bool flag_capability(const struct use *use)
{
    struct line *line = use->line;
    const char *name = use->words[0];
    uint64_t number;
    int bit = text_to_number(name, 63, &number)   ? (int)number
              : strncasecmp(name, "CAP_", 4) == 0 ? capng_name_to_capability(name + 4)
                                                  : -1;
    if (bit < 0 && strcasecmp(name, "ALL") != 0)
        return fail(use->error, "unknown cap: %s", name);
    uint64_t named = bit < 0 ? UINT64_MAX : UINT64_C(1) << bit;
    line->added_capabilities &= ~named;
    *(uint64_t *)field_of(use) |= named;
    return true;
}

static bool flag_lock_file(const struct use *use)
{
    *list_push(use->line->arena, &use->line->lock_files) = use->words[0];
    return true;
}

/* Set-up that cannot be done stays an error, which is always safe. */
static bool flag_ignored(const struct use *use)
{
    (void)use;
    return true;
}

static bool flag_descriptor(const struct use *use)
{
    int *fd = field_of(use);
    const char *what = arena_printf(use->line->arena, "use %s %s", use->flag->name, use->words[0]);
    *fd = descriptor_claim(use->words[0], what, use->error);
    return *fd >= 0;
}

static bool check_modifiers(const struct line *line, unsigned taken, struct error *error)
{
    if (line->perms && !(taken & TAKES_PERMS))
        return fail(error, "--perms must be followed by an option that creates a file");
    if (line->size && !(taken & TAKES_SIZE))
        return fail(error, "--size must be followed by --tmpfs");
    if (line->layers.count && !(taken & TAKES_LAYERS))
        return fail(error, "--overlay-src must be followed by another --overlay-src or one of "
                           "--overlay, --tmp-overlay, or --ro-overlay");
    return true;
}

/* As in bubblewrap, the command cannot come this way: what follows the flags is dropped. */
static bool apply_args(const struct use *use)
{
    struct line *line = use->line;
    if (line->in_args)
        return fail(use->error, "--args not supported in arguments file");
    size_t size;
    const char *data =
        descriptor_read(line->arena, use->words[0], "--args data", &size, use->error);
    if (!data)
        return false;

    string_list words = {0};
    for (size_t at = 0; at < size && words.count <= MAX_WORDS; at += strlen(data + at) + 1)
        *list_push(line->arena, &words) = data + at;
    line->in_args = true;
    bool applied = line_apply_flags(line, &words, use->error);
    line->in_args = false;
    return applied && check_modifiers(line, 0, use->error);
}

#define AT(member) offsetof(struct line, member)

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
    {"--userns", "FD", "join this user namespace",
     flag_descriptor, AT(user_namespace), LAST_WINS},
    {"--pidns", "FD", "join this pid namespace",
     flag_descriptor, AT(pid_namespace), LAST_WINS},
    {"--disable-userns", "", "let the command make no user namespace",
     flag_turn_on, AT(plan.forbids_user_namespaces)},
    {"--assert-userns-disabled", "", "fail if it could make one",
     flag_turn_on, AT(plan.checks_user_namespaces)},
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
    {"--overlay-src", "SRC", "add a layer on top, for the next overlay",
     flag_layer, 0, TAKES_LAYERS},
    {"--overlay", "RWSRC WORKDIR DEST", "mount the layers, with writes going to RWSRC",
     flag_overlay, MOUNT_WRITABLE, TAKES_LAYERS},
    {"--tmp-overlay", "DEST", "the same, with writes that are thrown away",
     flag_overlay, MOUNT_WRITABLE, TAKES_LAYERS},
    {"--ro-overlay", "DEST", "the same, read-only",
     flag_overlay, 0, TAKES_LAYERS},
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
     flag_capability, AT(dropped_capabilities)},
    {"--cap-add", "CAP", "give the command a capability, or ALL",
     flag_capability, AT(added_capabilities)},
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
    {"--lock-file", "DEST", "hold a read lock on DEST while the sandbox is there",
     flag_lock_file},
    {"--sync-fd", "FD", "keep FD open while the sandbox is there",
     flag_descriptor, AT(sync_fd), LAST_WINS},
    {"--not-a-security-boundary", "", "is taken, and changes nothing",
     flag_ignored},
};
/* clang-format on */

/* Ignoring one of these would build another sandbox than the one that was asked for. */
static const char *const refused[] = {"--userns2", "--userns-block-fd", "--exec-label",
                                      "--file-label"};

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
    static const char *const amounts[] = {"an argument", "two arguments", "three arguments"};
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
        size_t count = text_split(line->arena, flag->words, " ").count;
        if (words->count < count)
            return fail(error, "%s takes %s", name, amounts[count - 1]);
        if (!flag->apply(&(struct use){line, flag, take_words(words, count), count, error}))
            return false;
    }
    return line->action != LINE_RUN || check_modifiers(line, TAKES_PERMS | TAKES_SIZE, error);
}

const char *line_help(struct arena *arena)
{
    struct buffer help = {.arena = arena};
    buffer_add_text(&help, "usage: bwrap [OPTIONS...] [--] COMMAND [ARGS...]\n\n");
    for (size_t i = 0; i < COUNT(flags); i++)
        buffer_printf(&help, "    %-29s%s\n",
                      arena_printf(arena, "%s %s", flags[i].name, flags[i].words), flags[i].help);
    buffer_add_text(&help, "\nHUTCH_MEMORY, HUTCH_PIDS, HUTCH_CPUS and HUTCH_TIMEOUT add limits. "
                           "See hutch-bwrap(1).\n");
    return buffer_text(&help);
}
