/* The certificate authorities that the caller trusts beyond the system's. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/keys.h"
#include "planner/network/network.h"
#include "proxy/pem.h"

#define COPIES "/etc/hutch/certificates"

static const char *const bundle_variables[] = {
    "SSL_CERT_FILE",       "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",     "PIP_CERT",
    "CARGO_HTTP_CAINFO",   "npm_config_cafile",  "NPM_CONFIG_CAFILE",
};

static bool copy_bundle(struct planner *planner, const char *path, const char *dest,
                        const char *origin)
{
    const char *kept = pem_read_certificates(planner->arena, path, planner->error);
    if (kept)
        add_file(planner, dest, kept, own_origin(origin));
    return kept;
}

/* OpenSSL looks in a folder only for names that are the hash of a subject. */
static bool list_hashes(struct planner *planner, const char *path, string_list *names,
                        string_list *files)
{
    string_list all = {0};
    if (!list_directory(planner->arena, AT_FDCWD, path, &all))
        return fail_errno(planner->error, "read the certificates in %s", path);
    each (name, &all) {
        if (fnmatch("????????.[0-9]*", *name, 0) != 0)
            continue;
        const char *file = resolve(planner, path_join(planner->arena, path, *name), NULL);
        if (!file && planner->error->code == ENOENT)
            continue;
        if (!file)
            return false;
        *list_push(planner->arena, names) = *name;
        *list_push(planner->arena, files) = file;
    }
    return true;
}

static bool copy_folder(struct planner *planner, const char *path, const char *dest,
                        const char *origin)
{
    string_list names = {0}, files = {0};
    if (!list_hashes(planner, path, &names, &files))
        return false;
    add_mount(planner, MOUNT_DIRECTORY, dest, own_origin(origin));
    for (size_t i = 0; i < names.count; i++)
        if (!copy_bundle(planner, files.items[i], path_join(planner->arena, dest, names.items[i]),
                         origin))
            return false;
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

    if (!list_has(&planner->bundles, path))
        *list_push(arena, &planner->bundles) = path;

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

static const char *find_system_bundle(struct planner *planner)
{
    static const char *const usual[] = {"/etc/ssl/certs/ca-certificates.crt",
                                        "/etc/pki/tls/certs/ca-bundle.crt",
                                        "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
    const char *path = NULL;
    for (size_t i = 0; !path && i < COUNT(usual); i++)
        path = resolve(planner, usual[i], NULL);
    return path ?: "";
}

/* The keeper verifies servers by all that the caller trusts, and the command is to trust it too. */
static bool plan_authority(struct planner *planner, struct keys_plan *keys)
{
    struct arena *arena = planner->arena;
    keys->system_bundle = find_system_bundle(planner);
    each (path, &planner->bundles) {
        struct stat status;
        if (path_within(keys->system_bundle, *path))
            continue;
        if (stat(*path, &status) < 0 || !S_ISDIR(status.st_mode))
            *list_push(arena, &keys->bundles) = *path;
        else if (!list_hashes(planner, *path, &(string_list){0}, &keys->bundles))
            return false;
    }

    struct origin origin = own_origin(keys->keys.items[0].origin);
    add_mount(planner, MOUNT_TMPFS, AUTHORITY_FOLDER, origin)->flags =
        MOUNT_WRITABLE | MOUNT_SCRATCH | MOUNT_NOEXEC;
    add_mount(planner, MOUNT_FREEZE, AUTHORITY_FOLDER, origin);
    for (size_t i = 0; i < COUNT(bundle_variables); i++) {
        /* Node adds this file to its own list, and npm goes by that unless it is given another. */
        const char *name = bundle_variables[i];
        if (!strcasestr(name, "npm") || plan_getenv(planner->plan, name))
            plan_setenv(planner->plan, arena, name,
                        starts_with(name, "NODE") ? AUTHORITY_FOLDER "/" ADDED_AUTHORITIES
                                                  : AUTHORITY_FOLDER "/" ALL_AUTHORITIES,
                        origin.label);
    }
    plan_setenv(planner->plan, arena, "JAVA_TOOL_OPTIONS",
                arena_printf(arena, "%s -Djavax.net.ssl.trustStore=%s/%s",
                             plan_getenv(planner->plan, "JAVA_TOOL_OPTIONS"), AUTHORITY_FOLDER,
                             JAVA_AUTHORITIES),
                origin.label);
    return true;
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
    struct keys_plan *keys = planner->plan->network ? planner->plan->network->keys : NULL;
    return pass(planner, "SSL_CERT_DIR", &folders, "SSL_CERT_DIR") &&
           (!keys || plan_authority(planner, keys));
}
