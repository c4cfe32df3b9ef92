/* The certificate authorities that the caller trusts beyond the system's. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "base/files.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "planner/network/network.h"

#define COPIES "/etc/hutch/certificates"

enum { MAX_BUNDLE_SIZE = 16 << 20 };

static const char *const bundle_variables[] = {
    "SSL_CERT_FILE",       "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",     "PIP_CERT",
    "CARGO_HTTP_CAINFO",   "npm_config_cafile",  "NPM_CONFIG_CAFILE",
};

static bool has_text(struct span line, const char *text)
{
    return memmem(line.bytes, line.size, text, strlen(text));
}

/* A PEM file may hold a private key beside its certificates, and that stays outside. */
static bool copy_bundle(struct planner *planner, const char *path, const char *dest,
                        const char *origin)
{
    struct stamp stamp;
    char *text = read_stamped(planner->arena, path, MAX_BUNDLE_SIZE, &stamp);
    if (!text)
        return fail_errno(planner->error, "read the certificates in %s", path);

    struct buffer kept = {.arena = planner->arena};
    bool inside = false;
    for (struct span rest = {text, stamp.size}; rest.size; span_skip(&rest, "\n")) {
        struct span line = span_take_until(&rest, "\n");
        if (has_text(line, "-----BEGIN "))
            inside = has_text(line, " CERTIFICATE-----");
        if (inside)
            buffer_printf(&kept, "%.*s\n", SPAN_ARGUMENTS(line));
        inside &= !has_text(line, "-----END ");
    }
    explicit_bzero(text, stamp.size);
    add_file(planner, dest, buffer_text(&kept), own_origin(origin));
    return true;
}

/* OpenSSL looks in a folder only for names that are the hash of a subject. */
static bool copy_folder(struct planner *planner, const char *path, const char *dest,
                        const char *origin)
{
    string_list names = {0};
    if (!list_directory(planner->arena, AT_FDCWD, path, &names))
        return fail_errno(planner->error, "read the certificates in %s", path);
    add_mount(planner, MOUNT_DIRECTORY, dest, own_origin(origin));
    each (name, &names) {
        if (fnmatch("????????.[0-9]*", *name, 0) != 0)
            continue;
        struct stat status;
        const char *file = resolve(planner, path_join(planner->arena, path, *name), &status);
        if (!file && planner->error->code == ENOENT)
            continue;
        if (!file || !copy_bundle(planner, file, path_join(planner->arena, dest, *name), origin))
            return false;
    }
    return true;
}

/* Adds where the file or folder is inside to `places`. One that does not exist is only noted. */
static bool show(struct planner *planner, const char *given, const char *origin,
                 string_list *places)
{
    struct arena *arena = planner->arena;
    struct stat status;
    const char *path = resolve(planner, given, &status);
    if (!path && planner->error->code != ENOENT)
        return fail_within(planner->error, "%s", origin);
    if (!path) {
        *list_push(arena, &planner->plan->notes) =
            arena_printf(arena, "%s names %s, which does not exist.", origin, given);
        return true;
    }

    /* A bundle in the workspace is copied too, since a later step may hide it as a secret. */
    const char *place = is_tainted(planner, path) ? NULL : seen_at(planner, path);
    if (!place) {
        place = arena_printf(arena, COPIES "%s", path);
        /* Several variables often name one bundle. */
        if (!marked_at(&planner->index, place, MARK_ANY_MOUNT) &&
            !(S_ISDIR(status.st_mode) ? copy_folder : copy_bundle)(planner, path, place, origin))
            return fail_within(planner->error, "%s", origin);
    }
    *list_push(arena, places) = place;
    return true;
}

static bool pass(struct planner *planner, const char *variable, const string_list *paths,
                 const char *origin)
{
    string_list places = {0};
    each (path, paths)
        if (!show(planner, *path, origin, &places))
            return false;
    if (places.count)
        plan_setenv(planner->plan, planner->arena, variable,
                    text_join(planner->arena, &places, ":"), origin);
    return true;
}

bool pass_bundle(struct planner *planner, const char *variable, const char *path,
                 const char *origin)
{
    return pass(planner, variable, &(string_list){&path, 1, 1}, origin);
}

bool plan_certificates(struct planner *planner)
{
    for (size_t i = 0; i < COUNT(bundle_variables); i++) {
        const char *variable = bundle_variables[i],
                   *path = env_get(planner->plan->caller.env, variable);
        if (path && *path && !pass_bundle(planner, variable, path, variable))
            return false;
    }
    string_list folders =
        text_split(planner->arena, env_get(planner->plan->caller.env, "SSL_CERT_DIR") ?: "", ":");
    return pass(planner, "SSL_CERT_DIR", &folders, "SSL_CERT_DIR");
}
