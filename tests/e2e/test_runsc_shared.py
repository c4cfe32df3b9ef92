"""A few of the other files' tests of each kind, again under gVisor. `make test-runsc` runs more."""

import importlib
import sys

import pytest

from gvisor import under_runsc
from images import entry, pull
from test_process import marker  # noqa: F401
from test_real_suites import compare, need
from test_terminal import terminal  # noqa: F401

SHARED = {
    "process": """only_three_descriptors_reach_the_command environment_is_cleared
                  a_signal_is_forwarded_and_cancels other_signals_are_only_forwarded
                  the_sandbox_dies_with_hutch""",
    "streams": """output_arrives_whole merged_streams_keep_their_order
                  a_pipeline_ends_when_its_reader_does""",
    "result": "signaled arguments_arrive_as_they_are",
    "terminal": "ctrl_c ctrl_z_and_fg resizing a_shell_with_jobs_of_its_own less_inside_on_a_pipe",
    "secrets": "a_hidden_file_cannot_be_reached_or_changed",
    "draft": "runs_build_on_each_other_and_leave_the_workspace_alone",
    "live": "signals_reach_the_job guards_are_renewed_before_each_job",
    "mcp_sandbox": "scratch_files_and_servers_last_from_call_to_call",
    "services": "a_picked_port_of_a_live_sandbox",
}

for subject, names in SHARED.items():
    module = importlib.import_module(f"test_{subject}")
    globals().update({f"test_{name}": getattr(module, f"test_{name}") for name in names.split()})


@pytest.fixture
def user(user):
    return under_runsc(user)


@pytest.fixture
def anyone(user):
    return user


def test_an_image_and_its_pretended_root(user):
    pull(user, "tiny", entry("testbed/answer", "41\n"))
    place = ["--image", "tiny", "--workspace", ":/testbed"]
    result = user.result(*place, "--draft", "fix", "--user", "0", "-c",
                         "echo 42 > answer && touch /new && chown 5:5 /new && id -u")
    assert (result["stdout"], result["runtime"]) == ("0\n", "runsc"), result
    assert "-41\n+42\n" in user.hutch("draft", "diff", "fix", *place).stdout


def test_localhost_is_found_without_a_network(user):
    user.run("getent", "ahostsv4", "localhost", check=True)


@pytest.mark.slow
def test_a_real_pytest_suite_ends_as_it_does_outside(user):
    need("tornado.test")
    compare(user, [sys.executable, "-m", "pytest", "--junitxml=report.xml", "--pyargs",
                   *(f"tornado.test.{name}_test" for name in ("process", "httpserver", "routing"))],
            least=60)
