/* A spec is the policy that the caller asked for, as plain data. Its zero value opens nothing. */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "spec/image.h"

enum origin_kind {
    ORIGIN_HUTCH, /* a default, or one of hutch's own commands */
    ORIGIN_FLAG,
    ORIGIN_PROFILE,
    ORIGIN_PROJECT,   /* a line of .hutch.conf */
    ORIGIN_TOOLCHAIN, /* found by --toolchains auto */
    ORIGIN_DOWNLOADS, /* a cache of packages, which --downloads governs */
    ORIGIN_CACHE,     /* the build cache of --cache keep */
};

/* Who asked for something. Code decides by the kind, and the label is only for people. */
struct origin {
    enum origin_kind kind;
    const char *label; /* "--ro", "tests.conf:3" or "profile strict:5" */
    size_t position;   /* among the options, in the order in which they were applied */
    bool may_be_list;  /* a profile's value has a space or a comma, and no quotes around it */
};

static inline struct origin own_origin(const char *label)
{
    return (struct origin){ORIGIN_HUTCH, label};
}

/* A value that may be given many times. */
struct rule {
    const char *text;
    struct origin origin;
};
typedef LIST(struct rule) rule_list;

enum access { ACCESS_RO, ACCESS_RW, ACCESS_TMPFS, ACCESS_HIDE, ACCESS_SOCKET, ACCESS_DEVICE };

struct path_rule {
    enum access access;
    const char *path; /* as written, with ~ expanded; a glob for ACCESS_HIDE */
    const char *dest; /* absolute, or NULL for the path's own place */
    struct origin origin;
    bool is_optional; /* it may be absent */
};

struct env_file {
    struct path_rule rule;
    const char *source; /* the path without links that was read; NULL for a descriptor */
    rule_list variables;
};

struct port_rule {
    uint16_t host, inside; /* to publish on port 0 is to have hutch pick one */
    struct origin origin;
    const char *sandbox; /* the live one whose port `host` is, or NULL for the host's own */
};
typedef LIST(struct port_rule) port_list;

struct syscall_rule {
    const char *name;
    struct origin origin;
    bool allow;
};

enum secrets_mode { SECRETS_HIDE, SECRETS_SHOW };
enum escapes_mode { ESCAPES_SAFE, ESCAPES_CLIPBOARD, ESCAPES_ALL };
enum git_mode { GIT_RO, GIT_RW };
enum toolchains_mode { TOOLCHAINS_NONE, TOOLCHAINS_AUTO };
enum home_mode { HOME_RO, HOME_FRESH, HOME_KEEP };
enum downloads_mode { DOWNLOADS_RO, DOWNLOADS_KEEP };
enum cache_mode { CACHE_KEEP, CACHE_FRESH }; /* unless it is given, the planner decides */
enum draft_method { DRAFT_AUTO, DRAFT_OVERLAY, DRAFT_COPY };
enum limits_mode { LIMITS_AUTO, LIMITS_CGROUP, LIMITS_WATCH };
enum inside_mode { INSIDE_FAIL, INSIDE_RUN };
enum net_mode { NET_NONE, NET_HOST };
enum runtime_kind { RUNTIME_NATIVE, RUNTIME_RUNSC };

/* 0 is no limit. */
struct limit_values {
    uint64_t memory, pids, millicpus, timeout_ms, open_files, file_size;
    uint64_t disk; /* with 0, a sandbox may still not take the last of a disk's space */
    enum limits_mode by;
    bool kills_alone; /* a process that goes over the memory limit does not end the sandbox */
};

/* --disk none */
#define DISK_UNGUARDED UINT64_MAX

struct spec {
    struct path_rule workspace; /* no path: find it from the current directory */
    bool no_workspace;
    const char *chdir;
    LIST(struct path_rule) paths;
    enum secrets_mode secrets;
    rule_list guarded_names, files; /* as --guard and --file have them */
    enum git_mode git;
    enum toolchains_mode toolchains;
    enum home_mode home;
    enum downloads_mode downloads;
    enum cache_mode cache;
    uint64_t tmp_size; /* 0: half the memory limit */
    bool tmp_exec, gpu;

    const char *image_name;      /* NULL for the host's own system */
    const char *image_workspace; /* the folder of the image that is the workspace, or NULL */
    const struct image *image;   /* found by that name, before planning */
    const char *image_changes;   /* for a build: the folder that is to keep what is written */
    bool pretends_root;          /* --user 0 */

    const char *draft;
    bool discard;
    enum draft_method draft_by;

    rule_list env; /* NAME=VALUE, or a NAME or glob to pass on */
    LIST(struct env_file) env_files;
    rule_list search_path; /* folders for the front of PATH, the last one first */
    struct limit_values limits;

    enum net_mode net;
    rule_list hosts;
    rule_list credentials, optional_credentials, credential_sources;
    bool mirrors, ask;
    port_list publish, reach;

    const char *startup;
    LIST(struct syscall_rule) syscalls;
    bool nesting;
    enum inside_mode if_inside;
    enum runtime_kind runtime;
    uint64_t user; /* 0: the caller's */

    bool why;
    bool merge_output;
    enum escapes_mode escapes;
    uint64_t max_output; /* 0: everything */
    const char *result_file, *log_file;

    string_list profiles;      /* the names applied, in order */
    string_list profile_files; /* those that were files; they are read-only inside */
    const char *project;       /* the folder whose .hutch.conf is applied, or NULL */
    string_list notes;
    LIST(struct setting) settings;
};

/* One option as it was applied, for `explain` and the log. */
struct setting {
    const char *name, *value;
    struct origin origin;
};

/* Who last set the option. The label is NULL if nobody did. */
struct origin spec_origin(const struct spec *spec, const char *name);
