"""Runs a user's sandboxes under gVisor, by way of that user's default profile."""

import pytest

from harness import TOOLS

# Where scripts/unpack-packages puts it.
RUNSC = TOOLS.parent / "runsc/usr/bin/runsc"

# Why some tests do not apply under `make test-runsc`.
NATIVE_ONLY = {
    "it reads what only Linux's /proc or init has": """
        every_namespace_is_new init_holds_nothing_of_the_host init_is_not_dumpable
        no_capabilities_and_no_new_privileges signal_mask_and_dispositions_are_reset""",
    "it needs a system call that gVisor lacks": "the_command_cannot_forge_the_result",
    "runsc needs more address space": "memory_does_not_grow_with_the_output",
    "refused calls are not named": "walls_are_printed_whatever_the_exit_code",
    "a FIFO does not reach the host": "a_run_cannot_choose_the_next_ones_env_file",
    "the host that it builds has no runsc": "a_home_below_a_linked_slash_home",
    "paths are limited": "a_tree_that_is_too_deep_stays_in_the_draft_and_can_be_discarded",
    "a folder in an overlay cannot be renamed": """
        a_directory_can_be_renamed_in_an_overlay renaming_a_directory_passes_no_wall
        root_renames_a_directory_in_another_users_workspace""",
}


def skip_if_native_only(test):
    for reason, names in NATIVE_ONLY.items():
        if test.originalname.removeprefix("test_") in names.split():
            pytest.skip(f"under gVisor: {reason}")


def with_runsc(user):
    """Puts runsc on the user's PATH."""
    if not RUNSC.exists():
        pytest.skip("runsc is not installed; scripts/unpack-packages fetches it")
    user.env["PATH"] = f"{RUNSC.parent}:{user.env['PATH']}"
    return user


def under_runsc(user):
    user.write(user.home / ".config/hutch/default.conf", "runtime = runsc\n")
    return with_runsc(user)
