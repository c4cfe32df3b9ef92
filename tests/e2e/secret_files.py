"""Decoys with a secret's name, and whether a command can read them."""

SECRET = "TOKEN=decoy\n"


def visible(user, names, *options, **more):
    """Those of the files whose content can be read inside."""
    done = user.run(*options, "grep", "-lsZ", "decoy", "--", *names, **more)
    assert done.returncode in (0, 1, 2), done.stderr
    return done.stdout.split("\0")[:-1]


def plant(user, *names):
    for name in names:
        user.write(name, SECRET)
    return list(names)
