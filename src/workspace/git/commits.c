/*
 * A commit inside should be the one that git would make outside: checked by the user's own hooks,
 * and signed. Keys stay with their agent, which the user lets in with --socket. Where a commit
 * falls short, it gets a note.
 */
#include <fcntl.h>
#include <strings.h>

#include "base/path.h"
#include "workspace/git/steps.h"

static const char origin[] = "git's signing key";

/* The value that holds in the workspace's own repository, or NULL. */
static const char *setting(const struct git *git, const char *key)
{
    return gitconfig_value(&git->own->settings.active, key)
               ?: gitconfig_value(&git->user.active, key);
}

static bool is_on(const struct git *git, const char *key)
{
    const char *value = setting(git, key);
    return value && value[0] && strcasecmp(value, "false") != 0 && strcasecmp(value, "no") != 0 &&
           strcasecmp(value, "off") != 0 && !same(value, "0");
}

static void note_after_commit(struct git *git, const char *note)
{
    const char *path = path_join(git->arena, git->own->dir, "COMMIT_EDITMSG");
    if (git->own->writable)
        watch(git->survey, WATCH_TOLD, path, note)->before = stamp_at(AT_FDCWD, path);
}

static const char *read_named(struct git *git, const char *path)
{
    struct walk file = route_find(git->survey, git->own->top, configured_path(git->survey, path));
    return file.type == S_IFREG && !route_is_tainted(git->survey, &file)
               ? read_stamped(git->arena, file.path, MAX_CONFIG_SIZE, NULL)
               : NULL;
}

/* The setting may name a private key. That file is never read: the public one lies beside it. */
static const char *public_ssh_key(struct git *git, const char *named)
{
    if (is_one_of(named, "key::* ssh-*"))
        return named;
    const char *text = read_named(
        git, ends_with(named, ".pub") ? named : arena_printf(git->arena, "%s.pub", named));
    if (!text || !is_one_of(text, "ssh-* ecdsa-* sk-*"))
        return NULL;
    /* Git before 2.35 knows a key only by its "ssh-". */
    return arena_printf(git->arena, "%s%.*s",
                        starts_with(text, "ssh-") ? "" : "key::", (int)strcspn(text, "\r\n"), text);
}

static bool sign_with_ssh(struct git *git, struct buffer *out)
{
    struct plan *plan = git->survey->plan;
    const char *named = setting(git, "user.signingkey"), *signers;
    const char *key = named ? public_ssh_key(git, named) : NULL;
    if (!plan_getenv(plan, "SSH_AUTH_SOCK") || (named && !key))
        return false;
    gitconfig_set(out, "gpg", NULL, "format", "ssh");
    gitconfig_set(out, "user", NULL, "signingkey", key);
    gitconfig_set(out, "gpg", "ssh", "defaultkeycommand",
                  setting(git, "gpg.ssh.defaultkeycommand"));
    if ((signers = gitconfig_value(&git->user.active, "gpg.ssh.allowedsignersfile")) &&
        (signers = read_named(git, signers)))
        gitconfig_set(out, "gpg", "ssh", "allowedsignersfile",
                      add_own_file(git->survey, "signers", 0, signers));

    /* Only variables outrank a path in the repository's own settings. */
    if (key && key != named && gitconfig_value(&git->own->settings.active, "user.signingkey")) {
        plan_setenv(plan, git->arena, "GIT_CONFIG_COUNT", "1", origin);
        plan_setenv(plan, git->arena, "GIT_CONFIG_KEY_0", "user.signingkey", origin);
        plan_setenv(plan, git->arena, "GIT_CONFIG_VALUE_0", key, origin);
    }
    return true;
}

/* gpg gets a read-only home with the user's public keys, and a link to the agent. */
static bool sign_with_gpg(struct git *git, struct buffer *out)
{
    struct survey *survey = git->survey;
    struct arena *arena = git->arena;
    const struct caller *caller = &survey->plan->caller;
    const char *agent = NULL, *home = path_join(arena, own_folder(survey), "gnupg");
    each (rule, &survey->planner->rules)
        if (rule->rule->access == ACCESS_SOCKET &&
            is_one_of(path_name(rule->path), "S.gpg-agent S.gpg-agent.extra"))
            agent = rule->dest;
    if (!agent)
        return false;
    const char *users = env_get(caller->env, "GNUPGHOME") ?: ".gnupg";
    struct walk keys = route_find(survey, caller->home, path_join(arena, users, "pubring.kbx"));
    if (keys.type != S_IFREG || route_is_tainted(survey, &keys))
        return false;

    add_bind(survey->planner, keys.path, path_join(arena, home, "pubring.kbx"), 0,
             own_origin(origin));
    add_link(survey->planner, path_join(arena, home, "S.gpg-agent"), agent, own_origin(origin));
    add_file(survey->planner, path_join(arena, home, "gpg.conf"),
             "lock-never\nno-autostart\nno-permission-warning\nno-random-seed-file\n"
             "trust-model always\n",
             own_origin(origin));
    plan_setenv(survey->plan, arena, "GNUPGHOME", home, origin);
    gitconfig_set(out, "user", NULL, "signingkey", setting(git, "user.signingkey"));
    return true;
}

static void set_up_signing(struct git *git, struct buffer *out)
{
    const char *format = setting(git, "gpg.format") ?: "openpgp";
    bool is_ssh = same(format, "ssh"), is_gpg = same(format, "openpgp");
    if ((is_ssh && sign_with_ssh(git, out)) || (is_gpg && sign_with_gpg(git, out))) {
        gitconfig_set(out, "commit", NULL, "gpgsign", setting(git, "commit.gpgsign"));
        gitconfig_set(out, "tag", NULL, "gpgsign", setting(git, "tag.gpgsign"));
        return;
    }
    const char *remedy =
        is_ssh   ? "--socket \"$SSH_AUTH_SOCK\" lets it use your agent, given the key's .pub file"
        : is_gpg ? "--socket \"$(gpgconf --list-dirs agent-extra-socket)\" lets it use your agent, "
                   "given a pubring.kbx"
                 : "sign them outside";
    if (is_on(git, "commit.gpgsign"))
        note_after_commit(git,
                          arena_printf(git->arena, "Git inside cannot sign commits; %s.", remedy));
}

/* The repository's own setting can be read inside. The user's has to be passed on. */
static void set_up_hooks(struct git *git, struct buffer *out)
{
    struct survey *survey = git->survey;
    const char *named = git->own->writable ? setting(git, "core.hookspath") : NULL;
    if (!named || !named[0])
        return;
    const char *path = configured_path(survey, named);
    struct walk hooks = route_find(survey, git->own->top, path);
    const char *dest = seen_at(survey->planner, hooks.path);
    if (dest && !gitconfig_value(&git->own->settings.active, "core.hookspath"))
        gitconfig_set(out, "core", NULL, "hookspath", path[0] == '/' ? dest : path);
    else if (!dest && hooks.type == S_IFDIR)
        note_after_commit(
            git, arena_printf(git->arena, "Git inside did not run your hooks; --ro %s shows them.",
                              text_quote(git->arena, hooks.path)));
}

void set_up_commits(struct git *git, struct buffer *out)
{
    if (!git->own || !git->own->trusted)
        return;
    set_up_signing(git, out);
    set_up_hooks(git, out);
}
