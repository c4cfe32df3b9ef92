"""What the tests of --credential share: a made-up key, and a user with a server that wants it."""

import base64
import contextlib

from network_world import resident

KEY = "sk-test-" + "MadeUpForTheTests+/0123456789"
CURL = "curl -sS --max-time 60"
BEARER = '-H "Authorization: Bearer $KEY"'
# Loading the system's authorities would take most of each request's time.
FETCH = f"{CURL} {BEARER} --cacert /etc/hutch/authority/added.pem https://api.test"
GRANT = "--credential=KEY@api.test"

# Prints all that a command can read and that is not the system's own.
SHOW_EVERYTHING = r"""
env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null
find / \( -path /usr -o -path /proc -o -path /sys -o -path /dev -o -path /var/cache \) -prune \
    -o -type f -readable -print0 2>/dev/null | xargs -0 cat 2>/dev/null; true
"""


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def sent(server, field="Authorization"):
    return [request.headers[field] for request in server.requests]


@contextlib.contextmanager
def key_holder(user):
    """`api` serves api.test over TLS, with an authority that this user trusts."""
    with resident(user) as me:
        me.api = me.world.secure_site("api.test")
        me.env.update(KEY=KEY, SSL_CERT_FILE=str(me.world.authority))
        yield me
