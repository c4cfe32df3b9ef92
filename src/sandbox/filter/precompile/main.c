/* Runs at build time: prints, as C, the filters that the built-in profiles can ask for. */
#include <seccomp.h>
#include <stdio.h>

#include "base/data.h"
#include "base/text.h"
#include "sandbox/filter/filter.h"
#include "spec/profile.h"

static bool print_filter(struct arena *arena, const struct filter_request *request,
                         uint32_t architecture, string_list *printed, struct error *error)
{
    const char *key = filter_key(arena, request);
    if (list_has(printed, key))
        return true;
    *list_push(arena, printed) = key;

    struct sock_fprog filter;
    if (!filter_compile(arena, request, architecture, &filter, error))
        return false;
    printf("{\"%s\", {%u, (struct sock_filter *)(const struct sock_filter[]){\n", key, filter.len);
    for (const struct sock_filter *op = filter.filter; op < filter.filter + filter.len; op++)
        printf("{%#x, %u, %u, %#x},\n", op->code, op->jt, op->jf, op->k);
    puts("}}},");
    return true;
}

static bool print_filters(struct arena *arena, uint32_t architecture, struct error *error)
{
    string_list printed = {0};
    puts("#include \"sandbox/filter/filter.h\"\nconst struct precompiled precompiled_filters[] = "
         "{");
    for (const struct data_file *file = data_files; file->name; file++) {
        struct invocation invocation = {0};
        if (ends_with(file->name, ".conf") &&
            !profile_apply_text(&invocation, arena, file->name, file->text, strlen(file->text),
                                error))
            return false;

        for (int variant = 0; variant < 16; variant++) {
            struct filter_request request = {
                .rules = invocation.spec.syscalls.items,
                .rule_count = invocation.spec.syscalls.count,
                .fixed_affinity = variant & 1,
                .fixed_core_limit = variant & 2,
                .acts_as_root = variant & 4,
                .report_renames = variant & 8,
            };
            if (!print_filter(arena, &request, architecture, &printed, error))
                return false;
        }
    }
    puts("{0}};");
    return fflush(stdout) == 0 || fail_errno(error, "write the filters");
}

int main(int argc, char **argv)
{
    scoped_arena arena = {0};
    struct error error = {.text = "usage: precompile x86_64|aarch64"};
    uint32_t architecture = argc == 2 ? seccomp_arch_resolve_name(argv[1]) : 0;
    if (architecture && print_filters(&arena, architecture, &error))
        return 0;
    say("%s", error.text);
    return 1;
}
