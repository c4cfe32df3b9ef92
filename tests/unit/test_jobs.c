/* What a job in a lasting sandbox can have, beyond what `hutch mcp` asks for. */
#include <fcntl.h>
#include <pty.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "spec/flags.h"
#include "supervise/supervisor.h"

/* Last, because it defines a macro named `fail`. */
#include <cmocka.h>

struct world {
    struct arena arena;
    struct invocation invocation;
    struct context context;
    struct supervisor supervisor;
};

static int set_up(void **state)
{
    struct world *world = *state = calloc(1, sizeof *world);
    char *words[] = {"--workspace", "none", "--limits-by", "watch", NULL};
    struct error error;
    assert_true(flags_parse(&world->invocation, &world->arena, FOR_MCP, NULL, words, &error));
    world->context = context_here(&world->arena, &world->invocation);
    world->supervisor =
        (struct supervisor){&world->invocation.spec, &world->context, .is_lasting = true};
    return 0;
}

static int tear_down(void **state)
{
    struct world *world = *state;
    supervisor_close(&world->supervisor, 0, &(struct result){&world->arena});
    arena_free(&world->arena);
    free(world);
    return 0;
}

static struct job *start(struct world *world, const char *script, int in, int out,
                         uint64_t timeout_ms)
{
    struct job *job = arena_alloc(&world->arena, sizeof *job);
    *job = (struct job){
        .argv = text_split(&world->arena, arena_printf(&world->arena, "sh\n-c\n%s", script), "\n"),
        .streams = {{ROUTE_RELAY, in}, {ROUTE_RELAY, out}, {ROUTE_RELAY, out}},
        .timeout_ms = timeout_ms,
        .result.arena = &world->arena,
    };
    supervisor_add(&world->supervisor, job);
    return job;
}

/* True if `fd` can be read. */
static bool take_turn(struct world *world, int fd)
{
    struct loop loop = LOOP(&world->arena);
    struct pollfd event;
    struct error error;
    supervisor_watch(&world->supervisor, &loop);
    loop_watch(&loop, &event, fd, POLLIN);
    assert_true(loop_wait(&loop, &error));
    supervisor_serve(&world->supervisor);
    return event.revents;
}

static void expect_output(struct world *world, int fd, const char *wanted)
{
    char seen[1024] = "";
    for (size_t size = 0; !ends_with(seen, wanted);)
        if (take_turn(world, fd))
            assert_true(size + 1 < sizeof seen && read(fd, seen + size++, 1) == 1);
}

static void expect_end(struct world *world, const struct job *job, enum status status, int code)
{
    while (job->state != JOB_FINISHED)
        take_turn(world, -1);
    assert_string_equal(status_name(job->result.status), status_name(status));
    assert_int_equal(job->result.exit_code, code);
}

static void streams_flow_while_it_runs_and_its_deadline_is_its_own(void **state)
{
    int in[2], out[2];
    assert_int_equal(pipe(in) + pipe(out), 0);
    scoped_fd null = open("/dev/null", O_RDWR);
    struct job *echo = start(*state, "while read x; do echo got $x; done", in[0], out[1], 0);
    struct job *brief = start(*state, "sleep 50", null, null, 200);

    assert_true(write_all(in[1], "one\n", 4));
    expect_output(*state, out[0], "got one\n");
    expect_end(*state, brief, STATUS_TIMEOUT, EXIT_TIMEOUT);
    assert_true(write_all(in[1], "two\n", 4));
    expect_output(*state, out[0], "got two\n");
    close(in[1]);
    expect_end(*state, echo, STATUS_EXITED, 0);
}

static void each_has_a_terminal_of_its_own(void **state)
{
    int masters[2], ttys[2];
    struct job *jobs[2];
    for (int i = 0; i < 2; i++) {
        struct winsize window = {(unsigned short)(30 + i), 90};
        assert_int_equal(openpty(&masters[i], &ttys[i], NULL, NULL, &window), 0);
        jobs[i] = start(*state, "stty size < /dev/tty; read x; exit $x", ttys[i], ttys[i], 0);
    }
    expect_output(*state, masters[0], "30 90\r\n");
    expect_output(*state, masters[1], "31 90\r\n");

    assert_true(write_all(masters[0], "\003", 1));
    expect_end(*state, jobs[0], STATUS_SIGNALED, EXIT_SIGNALED + SIGINT);
    assert_true(write_all(masters[1], "7\r", 2));
    expect_end(*state, jobs[1], STATUS_EXITED, 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(streams_flow_while_it_runs_and_its_deadline_is_its_own,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(each_has_a_terminal_of_its_own, set_up, tear_down),
    };
    alarm(60);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
