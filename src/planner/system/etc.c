/* /etc: the host's entries that profiles/etc.list names, and a few that are written for the run. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "base/data.h"
#include "base/files.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "planner/steps.h"
#include "planner/system/image.h"
#include "store/root.h"

static const struct origin etc_origin = {.label = "etc.list"};

static bool is_absent(int code)
{
    return code == ENOENT || code == ENOTDIR || code == EACCES || code == ELOOP;
}

/* A copy has another owner and the usual mode, so only a plain file for all to read gets one. */
static void show_entry(struct planner *planner, const char *source, const char *path,
                       const struct stat *status)
{
    struct stamp stamp = stamp_of(status);
    bool can_be_copied = (status->st_mode & ~S_IWUSR) == (S_IFREG | 0444) &&
                         stamp.size <= MAX_PREPARED_SIZE && stamp_is_settled(stamp) &&
                         !is_tainted(planner, source);
    if (can_be_copied)
        planner->plan->etc_digest = digest_bytes(planner->plan->etc_digest, &stamp, sizeof stamp);
    add_system_bind(planner, source, path, S_ISDIR(status->st_mode) ? S_IFDIR : S_IFREG,
                    MOUNT_OPTIONAL | (can_be_copied ? MOUNT_PREPARED : 0), etc_origin);
}

/* A link into /usr is cheaper than a mount, and programs read the zone's name from localtime's. */
static bool add_linked_entry(struct planner *planner, const char *link, const char *path)
{
    struct arena *arena = planner->arena;
    const char *text = read_link(arena, AT_FDCWD, link);
    const char *target =
        text ? path_clean(arena, path_join(arena, path_parent(arena, path), text)) : path;
    if (!path_within(target, "/usr") && !same(link, path)) {
        /* In another root, a path that ends in "/." has its last link followed within that root. */
        const char *source = system_path(planner, arena_printf(arena, "%s/.", path));
        if (*source)
            add_bind(planner, source, path, MOUNT_OPTIONAL, etc_origin);
        return true;
    }
    struct stat status = {0};
    if (!path_within(target, "/usr") && !(target = resolve_strictly(planner, path, &status, NULL)))
        return is_absent(planner->error->code);

    if (path_within(target, "/usr"))
        add_link(planner, path, target, etc_origin);
    else
        show_entry(planner, target, path, &status);
    return true;
}

static bool add_entry(struct planner *planner, const char *name)
{
    const char *path = path_join(planner->arena, "/etc", name),
               *source = system_path(planner, path);
    struct stat status;
    if (lstat(source, &status) < 0)
        return is_absent(errno) || fail_errno(planner->error, "look at %s", source);
    if (S_ISLNK(status.st_mode))
        return add_linked_entry(planner, source, path);
    show_entry(planner, source, path, &status);
    return true;
}

/* A name "*" stands for each entry of its folder. */
static bool add_each(struct planner *planner, const char *pattern)
{
    struct arena *arena = planner->arena;
    const char *star = strstr(pattern, "/*/");
    if (!star)
        return add_entry(planner, pattern);
    string_list names = {0};
    const char *folder = arena_strndup(arena, pattern, (size_t)(star - pattern));
    list_directory(arena, AT_FDCWD, system_path(planner, arena_printf(arena, "/etc/%s/.", folder)),
                   &names);
    each (name, &names)
        if (!add_entry(planner, arena_printf(arena, "%s/%s%s", folder, *name, star + strlen("/*"))))
            return false;
    return true;
}

/* Matches the first name of a pattern, which can have wildcards. `used` gets the matches. */
static bool add_matches(struct planner *planner, const char *pattern, const string_list *present,
                        string_list *used)
{
    struct arena *arena = planner->arena;
    size_t size = strcspn(pattern, "/"), literal = strcspn(pattern, "/*?[");
    each (name, present) {
        if (**name != *pattern || strncmp(*name, pattern, literal) != 0 ||
            (literal < size ? fnmatch(arena_strndup(arena, pattern, size), *name, 0)
                            : (*name)[size]))
            continue;
        if (!list_has(used, *name))
            *list_push(arena, used) = *name;
        if (!add_each(planner, pattern[size] ? path_join(arena, *name, pattern + size + 1) : *name))
            return false;
    }
    return true;
}

/* Listing /etc takes longer than all the rest of this step, so the store remembers what it gave. */
static bool add_entries(struct planner *planner)
{
    struct arena *arena = planner->arena;
    const char *etc = system_path(planner, "/etc/."), *list = data_text("etc.list");
    struct stamp stamp = stamp_at(AT_FDCWD, etc);
    const char *version =
        arena_printf(arena, "%" PRIx64, digest_bytes(digest_text(0, list), &stamp, sizeof stamp));
    string_list present = etc_recall_names(planner->plan, arena, version), used = {0};
    bool is_news = !present.count && stamp_is_settled(stamp);
    if (!present.count && !list_directory(arena, AT_FDCWD, etc, &present))
        return fail_errno(planner->error, "list /etc");

    *list_push(arena, &used) = version;
    string_list patterns = text_split(arena, list, " \n");
    each (pattern, &patterns)
        if (!add_matches(planner, *pattern, &present, &used))
            return false;
    if (is_news)
        planner->plan->etc_names = text_join(arena, &used, "/");
    return true;
}

static void generate(struct planner *planner, const char *path, const char *text)
{
    add_file(planner, path, text, own_origin("system"));
}

static void add_account(struct planner *planner, const char *path, const char *root,
                        const char *line, const char *nobody)
{
    if (planner->plan->image)
        add_image_account(planner, path, line);
    else
        generate(planner, path, arena_printf(planner->arena, "%s\n%s%s\n", root, line, nobody));
}

bool plan_accounts(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    const char *name = user_inside(plan);
    const char *home = plan_getenv(plan, "HOME"), *shell = plan_getenv(plan, "SHELL");
    add_account(planner, "/etc/passwd", "root:x:0:0:root:/root:/bin/sh",
                arena_printf(planner->arena, "%s:x:%u:%u:%s:%s:%s\n", name, plan->identity.uid,
                             plan->identity.gid, name, strpbrk(home, ":\n") ? "/home" : home,
                             shell),
                "nobody:x:65534:65534:nobody:/nonexistent:/bin/false");
    add_account(planner, "/etc/group",
                "root:x:0:", arena_printf(planner->arena, "%s:x:%u:\n", name, plan->identity.gid),
                "nogroup:x:65534:");
    return true;
}

bool plan_etc(struct planner *planner)
{
    if (planner->plan->image)
        add_image_etc(planner);
    else if (!add_entries(planner))
        return false;
    generate(planner, "/etc/hosts",
             "127.0.0.1 localhost\n127.0.0.1 hutch\n::1 localhost ip6-localhost ip6-loopback\n");
    if (!planner->plan->image)
        generate(planner, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
    return true;
}
