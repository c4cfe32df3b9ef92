/* What runs, where it starts, and with which shell. */
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/steps.h"
#include "planner/system/image.h"

static const struct origin shell_origin = {.label = "hutch shell"};

/*
 * These stand in for the system's start-up files. One in the home, if it has any, comes last. The
 * history lies in ~/.cache, which outlasts a fresh home.
 */
#define COLOURS                                                                                    \
    "if [ -z \"$NO_COLOR\" ] && ls --color=auto -d / >/dev/null 2>&1; then\n"                      \
    "    alias ls='ls --color=auto' grep='grep --color=auto' diff='diff --color=auto'\n"           \
    "fi\n"
static const char bashrc[] = COLOURS
    "PS1='\\u@\\h:\\w\\$ '\n"
    "if [ -w ~/.cache ] && [ ! -e ~/.bash_history ]; then HISTFILE=~/.cache/bash_history; fi\n"
    "if [ -r /usr/share/bash-completion/bash_completion ]; then\n"
    "    . /usr/share/bash-completion/bash_completion\n"
    "fi\n"
    "if [ -r ~/.bashrc ]; then . ~/.bashrc; fi\n";
static const char zshrc[] = COLOURS "unset ZDOTDIR\n"
                                    "PROMPT='%n@%m:%~%# ' HISTSIZE=1000 SAVEHIST=1000\n"
                                    "if [ -w ~/.cache ]; then HISTFILE=~/.cache/zsh_history; fi\n"
                                    "if [ -r ~/.zshenv ]; then . ~/.zshenv; fi\n"
                                    "if [ -r ~/.zshrc ]; then . ~/.zshrc; else bindkey -e; fi\n";

static const char *start_directory(const struct planner *planner)
{
    const struct plan *plan = planner->plan;
    const char *chdir = planner->spec->chdir ?: plan->context->command.workdir;
    if (spec_origin(planner->spec, "chdir").kind == ORIGIN_PROJECT)
        return usual_dest(planner, chdir);
    const char *rest = plan->workspace ? path_below(plan->caller.cwd, plan->workspace) : NULL;
    return path_join(planner->arena, path_join(planner->arena, plan->workspace_dest, rest ?: ""),
                     chdir ?: "");
}

/* The caller's own shell, by a name that works inside; or else the one that -c uses. */
static const char *login_shell(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    const char *shell = env_get(plan->caller.env, "SHELL");
    if (!shell || shell[0] != '/' || same(shell, plan->shell) ||
        path_matches(path_name(shell), "nologin false"))
        return plan->shell;
    const char *real = real_path(planner->arena, shell);
    const char *inside = real && access(real, X_OK) == 0 ? seen_at(planner, real) : NULL;
    if (inside && same(inside, real) && path_matches(shell, "/bin/ /usr/"))
        inside = arena_strdup(planner->arena, shell); /* a shell may go by the name it is given */
    return inside && !strpbrk(inside, ":\n") ? inside : plan->shell;
}

/*
 * A shell's start-up files have no job control, and each shell has its own. So the text runs before
 * the shell, which then takes its place. The trap lets that happen after a Ctrl-C too.
 */
static void run_startup_first(struct planner *planner)
{
    struct plan *plan = planner->plan;
    const char *words[] = {plan->shell, "-c",
                           "trap : INT; if [ -t 0 ]; then (eval \"$1\"); fi; shift; exec \"$@\"",
                           "startup", planner->spec->startup};
    for (size_t i = 0; i < COUNT(words); i++)
        *list_push(planner->arena, &plan->argv) = words[i];
}

static void start_shell(struct planner *planner, const char *shell)
{
    struct arena *arena = planner->arena;
    struct plan *plan = planner->plan;
    if (planner->spec->startup && *planner->spec->startup && !plan->context->is_live)
        run_startup_first(planner);
    *list_push(arena, &plan->argv) = shell;
    if (same(path_name(shell), "bash")) {
        add_file(planner, "/run/hutch/bashrc", bashrc, shell_origin);
        *list_push(arena, &plan->argv) = "--rcfile";
        *list_push(arena, &plan->argv) = "/run/hutch/bashrc";
    } else if (same(path_name(shell), "zsh")) {
        plan_setenv(plan, arena, "ZDOTDIR", "/run/hutch", shell_origin.label);
        add_file(planner, "/run/hutch/.zshrc", zshrc, shell_origin);
    }
}

bool plan_command(struct planner *planner)
{
    const struct command_line *command = &planner->plan->context->command;
    struct plan *plan = planner->plan;
    plan->cwd = start_directory(planner);
    bool has_bash = plan->image ? type_in_image(planner, "/bin/bash") == S_IFREG
                                : access(system_path(planner, "/bin/bash"), X_OK) == 0;
    plan->shell = has_bash ? "/bin/bash" : "/bin/sh";
    const char *shell = login_shell(planner);
    plan_setenv(plan, planner->arena, "SHELL", shell, "system");

    if (command->shell_text && command->words.count)
        return fail(planner->error, "give either -c TEXT or a command, and quote TEXT as one word");
    if (command->interactive) {
        start_shell(planner, shell);
    } else if (command->shell_text) {
        plan->program = plan->shell;
        *list_push(planner->arena, &plan->argv) = path_name(plan->shell);
        *list_push(planner->arena, &plan->argv) = "-c";
        *list_push(planner->arena, &plan->argv) = command->shell_text;
    } else {
        plan->argv = command->words;
    }
    return true;
}
