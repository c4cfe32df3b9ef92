/* A plan is a spec resolved against this machine. The sandbox builds it and decides nothing. */
#pragma once

#include <linux/filter.h>
#include <sys/types.h>

#include "plan/network.h"
#include "spec/invocation.h"

enum mount_kind {
    /* These create their mount point if it would lie on a tmpfs of the sandbox's own. */
    MOUNT_BIND,      /* `source`, a host path without links */
    MOUNT_TMPFS,     /* `size`, `mode` */
    MOUNT_PROC,      /* a fresh /proc whose global entries cannot be written */
    MOUNT_KERNEL,    /* `source` is the type (devpts, mqueue, cgroup2), with `options` */
    MOUNT_OVERLAY,   /* the host paths `source`, `upper` and `work`: see sandbox/mounts/overlay.h */
    MOUNT_DATA,      /* `data` as a file mounted over the destination */
    MOUNT_DIRECTORY, /* no mount: mkdir with `mode` */
    MOUNT_FILE,      /* no mount: a file of `data` with `mode` */
    MOUNT_SYMLINK,   /* no mount: a link to `source` */

    /* These act on what is at the destination already, and do not follow it if it is a link. */
    MOUNT_CHMOD,
    MOUNT_SEAL,   /* makes that one mount read-only */
    MOUNT_FREEZE, /* makes the path and all below it read-only */
    MOUNT_THAW,   /* makes the path writable, on a mount that hutch made read-only */
    MOUNT_HIDE,   /* covers it with an empty, read-only file or directory */
    MOUNT_PIN,    /* leaves a directory writable, but it cannot be renamed or removed */
};

/* With no flags a mount is read-only, nosuid and nodev. */
enum mount_flag {
    MOUNT_WRITABLE = 1 << 0,
    MOUNT_NOEXEC = 1 << 1,
    MOUNT_DEVICES = 1 << 2,
    MOUNT_OPTIONAL = 1 << 3, /* skipped if the source, or what it acts on, does not exist */
    MOUNT_SCRATCH = 1 << 4,  /* a tmpfs whose use counts as the sandbox's memory */
    MOUNT_FROM_FD = 1 << 5,  /* `source` must be the very file that `source_fd` is open on */
    MOUNT_PREPARED = 1 << 6, /* a bind that a prepared root can hold a copy of */
    MOUNT_SOCKET = 1 << 7,   /* a Unix socket of the host's that the command may connect to */
};

enum { MAX_PREPARED_SIZE = 1 << 20 };

/* Where the sandbox keeps its own covers, and shows its cgroup. */
#define STASH_PATH "/.hutch"
#define CGROUP_PATH "/sys/fs/cgroup"

struct mount {
    enum mount_kind kind;
    unsigned flags;
    const char *dest; /* clean and absolute */
    const char *source;
    int source_fd;
    mode_t system_type; /* S_IFDIR or S_IFREG, if no sandbox can write on the way to `source` */
    const char *upper, *work;
    string_list layers;  /* an overlay's further read-only ones, from `source` upwards */
    const char *options; /* separated by commas */
    const char *data;
    size_t data_size;
    uint64_t size;
    mode_t mode;          /* 0 is the kind's usual mode; add S_IFMT bits to really ask for 0 */
    mode_t parents_umask; /* for the folders that are created above `dest` */
    struct origin origin;
    const struct path_rule *rule; /* the --ro or --rw that asked for this bind, or NULL */
    unsigned step;                /* of the planner's that added it, counted from 1; or 0 */

    /* Set by plan_finish. */
    const struct mount *below; /* the file system that has `dest` until now; NULL for the root */
    bool is_covered;           /* a later file system has the same destination */
    bool has_plain_way; /* nothing earlier but a tmpfs or a new folder is at or above `dest` */
};
typedef LIST(struct mount) mount_list;

struct variable {
    const char *name, *value, *origin;
    bool is_passed; /* the user's own value, passed on by name; it may be a token */
};

/* Who called hutch, and from where. The paths have no links in them, where they exist. */
struct caller {
    uid_t uid;
    gid_t gid;
    const char *name, *home, *cwd;
    const char *named_home, *named_cwd; /* as the caller knows them, links and all */
    char *const *env;
    const char *config_dir; /* $XDG_CONFIG_HOME/hutch */
    const char *state_dir;  /* $XDG_STATE_HOME/hutch, which need not exist; no sandbox sees it */
    const char *images_dir; /* the store of images, which need not exist either */
};

struct identity {
    uid_t uid, host_uid; /* inside, and what that is on the host */
    gid_t gid, host_gid;
};

/*
 * What bubblewrap's command line can ask for and `hutch run` cannot: no option leads here. The zero
 * value keeps every wall.
 */
struct loosened {
    int shared_namespaces;         /* CLONE_NEW* flags of those not to make */
    bool follow_links;             /* above a destination, within the new root; creates anywhere */
    bool follow_host_mounts;       /* mounts that the host makes later appear inside */
    bool keep_descriptors;         /* all but those that are close-on-exec */
    bool keep_session;             /* the caller's terminal stays the controlling one */
    bool keep_signals;             /* the caller's mask and ignored signals */
    uint64_t kept_capabilities;    /* a bit for each, which only a command with uid 0 gets */
    uint64_t ambient_capabilities; /* those of them that any uid gets */
    bool keep_core_dumps;
    bool keep_unix_sockets; /* no Landlock */
    bool no_filter;
    bool no_proc_guards;
    bool traceable_init; /* so that the caller can join its namespaces */
    bool no_init;        /* the command is PID 1 */
    bool outlive_caller;
    bool outlive_command; /* what the command left behind goes on running */
};

/* What a plan is made from besides the spec. Planning reads nothing else of its own process's. */
struct context {
    struct command_line command; /* empty for a sandbox whose jobs come later */
    char *const *env;
    const char *cwd;         /* NULL if it has been removed */
    const char *root;        /* where the system's files are read from */
    bool shows_progress;     /* a long wait or copy is announced on standard error */
    bool may_assume;         /* that a large workspace is unchanged: see secrets/confirm.h */
    string_list own_outputs; /* the files to which the caller has redirected hutch's own words */
    bool is_live; /* the sandbox lasts, and `command` is only what a job gets that names none */
    const char *live_name;
    struct command_line first_job; /* that of `hutch start` */
    const struct plan *built; /* that of the standing sandbox whose guards are renewed, or NULL */
};

/* The context of this process. */
struct context context_here(struct arena *arena, const struct invocation *invocation);

/* Adds the file that `fd` is open on to `own_outputs`, if it is a file with a name. */
void context_add_output(struct context *context, struct arena *arena, int fd);

/* A host path, and its file_identity when the plan was made. */
struct movable {
    const char *path;
    uint64_t identity;
};

struct plan {
    const struct spec *spec;
    const struct context *context;
    struct caller caller;

    /* What the sandbox builds. */
    struct identity identity;
    const char *hostname; /* NULL keeps the host's */
    bool host_network;
    bool second_loopback_address;
    LIST(uint16_t) listen_ports; /* listeners on the sandbox's loopback, for the supervisor */
    mount_list mounts;           /* in order, on an empty tmpfs that becomes the root */
    struct mount *image; /* an overlay that is the root instead, with the prepared root on top */
    const char *cwd;
    string_list other_cwds; /* tried in turn if `cwd` cannot be entered; $PWD follows */
    LIST(struct variable) env;
    const char *program; /* looked up in the PATH of `env`; NULL: the first of `argv` */
    string_list argv;
    struct limit_values limits;
    unsigned core_limit; /* the RLIMIT_CORE that stops core dumps on this host */
    LIST(struct sock_fprog) extra_filters;
    bool nesting; /* the command may mount, so /proc has no covers and Landlock no file rules */
    bool forbids_user_namespaces; /* by the kernel's own limit, for a sandbox with no filter */
    bool checks_user_namespaces;  /* the command does not run if it could make one */
    struct loosened loosened;

    /* What the rest of hutch needs to know about it. */
    const char *workspace;       /* on the host; NULL with --workspace none */
    const char *workspace_dest;  /* inside */
    const char *home;            /* inside */
    const char *shell;           /* inside */
    string_list hidden;          /* host paths of the hidden files */
    string_list own_folders;     /* hutch's, to be created first: the command could plant them */
    uint64_t etc_digest;         /* of the stamps of the host's files that are MOUNT_PREPARED */
    const char *etc_names;       /* for the store to remember, or NULL: see store/root.h */
    const char *image_scratch;   /* a folder for this sandbox alone: see store/image/run.h */
    const char *image_read_only; /* the rest of "The image is read-only", or NULL */
    string_list guest_init;      /* under gVisor: the words that start hutch inside */
    string_list notes;
    LIST(struct movable) movable; /* with nesting: the guarded paths of the workspace */
    struct git_plan *git;         /* NULL outside a repository */
    struct network_plan *network; /* NULL unless something crosses the network's wall */
};

/* Sets a variable of the command's environment, replacing an earlier value. */
void plan_setenv(struct plan *plan, struct arena *arena, const char *name, const char *value,
                 const char *origin);
const char *plan_getenv(const struct plan *plan, const char *name);

/* The environment as execve wants it. */
char **plan_envp(const struct plan *plan, struct arena *arena);

/* Whether a host path lies in a stored image, which nothing may change. */
bool plan_is_in_stored_image(const struct plan *plan, const char *path);

/* Whether a mount of this kind puts a file system at its destination. */
bool mount_covers(enum mount_kind kind);

/* Whether a prepared root leaves nothing to do for it: see store/root.h. */
bool mount_is_prepared(const struct mount *mount);

/* Once the mounts are final and in order: notes in each one what it lies on. */
void plan_finish(struct plan *plan, struct arena *arena);

/* The last mount that puts a file system at or above `path` inside, or NULL for the root. */
const struct mount *plan_mount_at(const struct plan *plan, const char *path);
