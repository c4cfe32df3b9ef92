/*
 * Git runs what many of its settings name, and each release and each tool adds more of them. So
 * every word of every setting counts as a possible program, unless the setting is known as data.
 */
#include "base/path.h"
#include "workspace/git/formats/shell.h"
#include "workspace/git/steps.h"

static const char reason[] = "a file that git's configuration names";

/* By section, or by section and name. Hooks and includes have guards of their own. */
static const char data_keys[] =
    "user author committer branch color pretty advice safe include includeif url extensions gui "
    "mailmap blame maintenance remote.url remote.pushurl remote.fetch remote.push submodule.url "
    "submodule.path submodule.branch submodule.active init.defaultbranch core.hookspath "
    "core.worktree core.excludesfile core.attributesfile format.pretty http.extraheader";

static const char command_variables[] =
    "GIT_EDITOR=* GIT_SEQUENCE_EDITOR=* GIT_PAGER=* GIT_SSH=* GIT_SSH_COMMAND=* GIT_ASKPASS=* "
    "SSH_ASKPASS=* GIT_EXTERNAL_DIFF=* GIT_PROXY_COMMAND=* VISUAL=* EDITOR=* PAGER=*";

static const char interpreters[] =
    "sh bash dash zsh . source python* pypy* node deno perl ruby php lua awk gawk";

/* These take their code from the folder that they run in, without naming it. */
static const char project_runners[] =
    "cd make just npx npm pnpm yarn bun bunx cargo go uv poetry pipenv pixi bundle rake mvn gradle";

struct command_setting {
    struct survey *survey;
    const char *top, *key;
    bool is_alias; /* it runs only when the user asks for it */
};

static bool looks_like_script(const char *word)
{
    const char *ending = strrchr(word, '.');
    return ending && is_one_of(ending, ".sh .bash .py .js .mjs .cjs .ts .pl .rb .php .lua .awk");
}

/* Words such as origin/main and s/a/b/ name no file, and a command may well create those paths. */
static bool must_stay_absent(const struct shell_word *word, const char *path)
{
    if (ends_with(path, "/"))
        return false;
    /* A program without a slash is looked up on the PATH, and not in the work tree. */
    return word->program ? is_one_of(path, "/* ./* ../*") || looks_like_script(path)
                         : strchr(path, '/') != NULL;
}

static void guard_word(const struct command_setting *setting, const struct shell_word *word,
                       const char *text)
{
    struct survey *survey = setting->survey;
    const char *path = configured_path(survey, text);
    bool is_interpreted = word->program && is_one_of(path_name(word->program), interpreters);
    /* `core.pager = delta` does not run a file of that name that the project builds. */
    if (!word->program && !strpbrk(path, "/."))
        return;
    /*
     * An alias may well edit .gitignore, which is no reason to freeze that in every project.
     * Nor is its "$remote/main" a reason to rename the program `main` that a build has made.
     */
    bool is_path = strchr(path, '/') && !(word->is_guess && word->program);
    if (!path[0] || path[0] == '-' || strstr(path, "://") ||
        (setting->is_alias && !is_interpreted && !is_path && !looks_like_script(path)))
        return;

    struct walk found = route_find(survey, setting->top, path);
    bool holds_code = (is_interpreted || ends_with(setting->key, "dir")) &&
                      !path_within(survey->workspace, found.path);
    if (found.type == S_IFDIR ? holds_code : found.type || must_stay_absent(word, path))
        route_freeze(survey, setting->top, path, reason);
}

/* What makes the command run code that none of its words names, or NULL. */
static const char *find_unnamed_code(struct arena *arena, const shell_words *words)
{
    const char *isolated = NULL; /* a Python that does not import from its working directory */
    each (word, words) {
        const char *program = path_name(word->program ?: word->text);
        bool is_python = is_one_of(program, "python* pypy*") && word->program != isolated;
        if (is_python && is_one_of(word->text, "-I -P"))
            isolated = word->program;
        if ((is_python && is_one_of(word->text, "-m* -c")) ||
            (same(program, "node") && is_one_of(word->text, "-e -p -r --eval --require*")))
            return arena_printf(arena, "`%s %.2s`", program, word->text + (word->text[1] == '-'));
        if (!word->program && is_one_of(program, project_runners))
            return arena_printf(arena, "`%s`", program);
        if (word->is_guess && starts_with(word->text, "./"))
            return "a path that is known only when it runs";
        if (strchr(word->text, '*') && looks_like_script(word->text))
            return "a wildcard";
    }
    return NULL;
}

/* These are in the settings of most users, and would cost each run a dozen lookups. */
static bool is_plainly_harmless(const char *value)
{
    return !value[strspn(value, "0123456789")] || is_one_of(value, "true false") ||
           same(value, "git-lfs clean -- %f") || same(value, "git-lfs smudge -- %f") ||
           same(value, "git-lfs filter-process");
}

static bool guard_command(const struct command_setting *setting, const char *command)
{
    struct survey *survey = setting->survey;
    if (is_plainly_harmless(command))
        return true;
    shell_words words = {0};
    shell_split(survey->arena, command + (command[0] == '!'), survey->plan->caller.env, &words);
    if (words.count >= MAX_SHELL_WORDS)
        return fail(survey->planner->error, "git's setting %s has more than %d words", setting->key,
                    MAX_SHELL_WORDS);

    /* Some settings are one path, spaces and all, and never reach a shell. */
    if (words.count != 1 || !same(words.items->text, command))
        guard_word(setting, &(struct shell_word){.program = ""}, command);
    each (word, &words) {
        const char *equals = strchr(word->text, '=');
        guard_word(setting, word, word->text);
        if (equals)
            guard_word(setting, &(struct shell_word){NULL, "", word->is_guess}, equals + 1);
        if (!setting->is_alias && !word->program && !strchr(word->text, '/'))
            table_put(survey->arena, &survey->plan->git->programs.configured, word->text,
                      setting->key);
    }

    const char *unnamed = setting->is_alias ? NULL : find_unnamed_code(survey->arena, &words);
    if (unnamed && is_changed_for_good(survey, setting->top))
        survey_note(survey,
                    "Git on the host may run code that a command writes in %s: its setting %s uses "
                    "%s, which hutch cannot guard. Have it name a script instead, or use a draft.",
                    setting->top, setting->key, unnamed);
    return true;
}

static bool guard_entry(struct survey *survey, const char *top, const struct config_entry *entry)
{
    if (!entry->value || is_one_of(entry->section, data_keys))
        return true;
    const char *key = arena_printf(survey->arena, "%s.%s", entry->section, entry->name);
    if (is_one_of(key, data_keys))
        return true;
    /* The key may be printed, and an address in it may have a token. */
    if (entry->subsection && !strpbrk(entry->subsection, ":/"))
        key =
            arena_printf(survey->arena, "%s.%s.%s", entry->section, entry->subsection, entry->name);
    return guard_command(&(struct command_setting){survey, top, key, same(entry->section, "alias")},
                         entry->value);
}

static bool guard_settings(struct survey *survey, const char *top, const struct settings *settings)
{
    each (file, &settings->files)
        each (entry, &file->entries)
            if (!guard_entry(survey, top, entry))
                return false;
    return true;
}

bool guard_commands(struct git *git, const struct repository *repository)
{
    struct survey *survey = git->survey;
    for (char *const *entry = survey->plan->caller.env; *entry; entry++) {
        if (!is_one_of(*entry, command_variables))
            continue;
        size_t size = strcspn(*entry, "=");
        struct command_setting setting = {survey, repository->top,
                                          arena_strndup(git->arena, *entry, size)};
        if (!guard_command(&setting, *entry + size + 1))
            return false;
    }
    return guard_settings(survey, repository->top, &git->user) &&
           guard_settings(survey, repository->top, &repository->settings);
}
