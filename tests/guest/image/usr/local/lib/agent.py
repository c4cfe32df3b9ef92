"""The guest's end of the channel: runs one command for each line of JSON, and answers with one."""

import base64
import glob
import json
import subprocess
import tempfile


def run(argv, stdin, timeout):
    # Files, unlike pipes, let a command leave a process behind without holding up the answer.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            code = subprocess.run(
                argv, input=base64.b64decode(stdin), stdout=out, stderr=err, timeout=timeout
            ).returncode
        except subprocess.TimeoutExpired:
            code = None
        out.seek(0)
        err.seek(0)
        return [code, out.read().decode(errors="replace"), err.read().decode(errors="replace")]


def main():
    with open(glob.glob("/dev/vport*")[0], "r+b", buffering=0) as port:
        requests = open(port.fileno(), "rb", closefd=False)
        answers = open(port.fileno(), "w", buffering=1, closefd=False)
        print("ready", file=answers)
        for line in requests:
            print(json.dumps(run(**json.loads(line))), file=answers)


main()
