"""Live sandboxes for tests. Each one that a test starts is stopped when the test ends."""

import json
import os
import signal
import subprocess


class Live:
    def __init__(self, user):
        self.user = user

    def start(self, name, *words, **more):
        self.user.hutch("start", name, *words, check=True, **more)
        return name

    def exec(self, name, *words, **more):
        return self.user.hutch("exec", name, *words, **more)

    def result(self, name, *words, **more):
        return json.loads(self.exec(name, "--json", *words, **more).stdout)

    def spawn(self, name, *words, **more):
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        return self.user.start(self.user.binary, "exec", name, *words, text=True, **pipes | more)

    def detach(self, name, *words):
        return self.exec(name, "--detach", *words, check=True).stdout.strip()

    def ps(self, *words, **more):
        return json.loads(self.user.hutch("ps", "--json", *words, **more).stdout)

    def pid(self, name):
        return next(entry["pid"] for entry in self.ps("--all") if entry["name"] == name)

    def close(self):
        for entry in self.ps("--all"):
            if self.user.hutch("stop", entry["name"], "--workspace", entry["workspace"]).returncode:
                os.kill(entry["pid"], signal.SIGKILL)
