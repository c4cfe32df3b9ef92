/*
 * What a plan says about git and secrets besides its mounts: what to store before a job, and what
 * to look at after it. Paths are the host's, and have no links in them.
 */
#pragma once

#include "base/stamp.h"
#include "plan/autorun.h"
#include "plan/programs.h"

struct git_folders {
    const char *top;    /* the work tree */
    const char *dir;    /* has HEAD and the index */
    const char *common; /* has the objects and the configuration; `dir`, but for a linked tree */
};

enum watch_kind {
    WATCH_ABSENT,  /* git would run what appears here, and no mount can cover what is not there */
    WATCH_GUARDED, /* the same for --guard */
    WATCH_BARE,    /* a folder that must not become a bare repository */
    WATCH_NOTED,   /* a change is worth a note */
    WATCH_TOLD,    /* the same, and the reason is the whole note */
};

struct watch {
    enum watch_kind kind;
    const char *path, *reason;
    struct stamp before; /* for the last two kinds */
};

/* A folder of git's data that the command can write to. It must gain no symbolic link. */
struct link_watch {
    const char *dir;
    struct table before; /* the target of each link that it has already, by the link's path */
};

/* An index that must come to name no other nested repositories than it does now. */
struct index_watch {
    const char *top, *dir;
    size_t hash_size;
    struct stamp before;
    bool was_sound;      /* it could be read */
    bool stamp_suffices; /* the nested repositories cannot change unless its stamp does */
    bool writable;       /* by the command */
    struct table nested; /* their work trees, as a set */
    const char *name;    /* of its file, if that is not "index" */

    string_list guarded;        /* from `top`: the paths that git inside cannot update */
    const void *guarded_before; /* their entries, as an entry_list */

    const struct table *untracked; /* from `top`: the hidden files that it lacks, as a set */
};

/* A folder in which the files of profiles/autorun.list get a note if they change. */
struct autorun_watch {
    const char *folder;
    struct stamp stamp; /* while it holds, so do the names */
    string_list names;
    struct table before; /* the stamp of each such file, by its path */
};

/* What this run leaves for the next: see workspace/memory.h. */
struct memory_update {
    const char *file;
    const char *bytes; /* NULL if the file need not be written */
    size_t size;
    const char *assumed; /* the memory that the plan has taken on trust, or NULL */
    size_t assumed_size;
    bool has_written_files; /* some secret's name is visible because a job wrote the file */
};

struct known_folder {
    const char *path; /* from the workspace */
    uint64_t inode;
};
typedef LIST(struct known_folder) known_folders;

/* Every plan from plan_make has one, whether or not its workspace is a repository. */
struct git_plan {
    /* The workspace's git data lies outside it. Under a draft that data is read-only. */
    bool outside;
    /* If it is shown by itself beside writable refs: the sandbox must not outlast this file. */
    const char *packed_refs;

    LIST(const struct git_folders *) repositories;
    string_list frozen; /* paths that were made read-only because git runs what they say */
    struct host_programs programs;
    LIST(struct watch) watches;
    LIST(struct link_watch) link_watches;
    LIST(struct index_watch) index_watches;
    autorun_list autoruns;
    struct table had_guarded_name; /* the paths that the search for --guard found, as a set */
    LIST(struct autorun_watch) autorun_watches;
    string_list maybe_linked; /* the folders to search for hard links before a job */
    struct memory_update memory;
    known_folders folders; /* for a draft: those that the search for secrets has seen */
};

/* Whether this host path is, or lies in, one from which the host's git would run code. */
bool git_plan_guards(const struct git_plan *git, const char *path);
