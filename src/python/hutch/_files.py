"""Files in and out. A command inside does the work, so they have a command's view and limits."""

from __future__ import annotations

import errno
import fcntl
import io
import os
import stat
import tempfile
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE, run
from typing import IO, Any, ContextManager, Iterator

from ._connection import logger
from ._process import Job
from ._program import PathName
from ._result import HutchError, Result

LONGEST_READ = 1 << 30
F_SETPIPE_SZ = 1031

# A planted pipe or device would never end. For a folder or no file, cat says what is wrong.
REGULAR = '''case $1 in /*) ;; '~'/*) set -- "$HOME/${1#??}" "$2";;
*) set -- "./$1" "$2";; esac
[ -f "$1" ] || [ -d "$1" ] || [ ! -e "$1" ] || { echo not a regular file >&2; exit 1; }; '''
READ = 'exec cat "$1"'
WRITE = '[ -d "${1%/*}/" ] || mkdir -p "${1%/*}" && cat > "$1"'
# A file of the source's size, $2, may be the source, so it is written over and not emptied first.
UPLOAD = ('if [ -s "$1" ] && [ "$(wc -c < "$1")" -eq "$2" ] 2> /dev/null; '
          'then cat 1<> "$1"; else ' + WRITE + '; fi')
MAKE_PROGRAM = ' && chmod +x "$1"'
UNPACK = 'mkdir -p "$1" && exec tar -xof - -C "$1"'
# Links are followed inside, where they cannot lead to a file of the host's. $2 is the download's
# own scratch folder, which is in view if the target lies in the workspace. Some builds of
# BusyBox have no --exclude.
PACK = ('skip=--exclude=$2; tar $skip -cf - /dev/null > /dev/null 2>&1 || skip=; '
        'exec tar $skip -chf - -C "$1" .')
# A folder that its owner cannot write to could be neither moved into place nor removed.
UNPACK_ON_HOST = "tar -xof - -C /out; code=$?; cat > /dev/null; chmod -R u+rwX /out && exit $code"

ERRORS = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.EROFS, errno.EISDIR, errno.ENOTDIR,
          errno.EEXIST, errno.ENOSPC, errno.EFBIG, errno.ELOOP, errno.ENAMETOOLONG)


class Transfer:
    """One file or folder. Another thread may `cancel` it."""

    def __init__(self, place: list[str], cwd: str, path: PathName) -> None:
        self._place, self._cwd, self._path = place, cwd, os.fsdecode(path)
        self._jobs: list[Job] = []
        self._is_cancelled = False

    def cancel(self) -> None:
        self._is_cancelled = True
        for job in self._jobs:
            job.stop()

    def read(self) -> bytes:
        data = io.BytesIO()
        with self._reading(PIPE) as pipe:
            while data.write(pipe.read(1 << 18)):
                if data.tell() > LONGEST_READ:
                    raise OSError(errno.EFBIG, "over 1 GiB; use download", self._path)
        return data.getvalue()

    def write(self, data: bytes) -> None:
        with self._inside(WRITE, stdin=PIPE) as pipe, suppress(BrokenPipeError):
            pipe.write(data)

    def upload(self, source: str) -> None:
        if not os.path.isdir(source):
            status = os.stat(source)
            script = UPLOAD + (MAKE_PROGRAM if status.st_mode & stat.S_IXUSR else "")
            with open(source, "rb") as file, self._inside(script, str(status.st_size), stdin=file):
                return
        with self._inside(UNPACK, stdin=PIPE) as pipe:
            packed = run(["tar", "-cf", "-", "-C", source, "."], stdout=pipe, stderr=PIPE,
                         env={**os.environ, "TAR_OPTIONS": ""})
        if packed.returncode:
            raise HutchError(packed.stderr.decode(errors="replace").strip() or "tar was killed")

    def download(self, target: str) -> None:
        """The target appears only when it is whole."""
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with tempfile.TemporaryDirectory(".hutch", ".", os.path.dirname(target)) as private:
            fresh = os.path.join(private, "new")
            if not self._download_file(fresh):
                self._download_folder(fresh)
            try:
                os.rename(fresh, target)
            except OSError as error:
                raise OSError(error.errno, error.strerror, target) from None

    def _download_file(self, fresh: str) -> bool:
        """If the target lies in the workspace, a command could have put a link at `fresh`."""
        try:
            with open(fresh, "xb") as file, self._reading(file):
                return True
        except IsADirectoryError:
            os.unlink(fresh)
            return False

    def _download_folder(self, fresh: str) -> None:
        """The archive comes from inside, so it is unpacked where it can reach nothing else."""
        os.mkdir(fresh)
        words = ["--workspace=none", "--rw=.:/out", "--toolchains=none", "--",
                 "sh", "-c", UNPACK_ON_HOST]
        with self._inside(PACK, os.path.basename(os.path.dirname(fresh)), stdout=PIPE) as pipe:
            packer = self._jobs[-1]
            try:
                with self._job("run", words, fresh, stdin=pipe):
                    pass
            except (OSError, HutchError):
                # If the packer failed first, the cause is its to tell.
                if not packer.ends_within(1) or packer.client.returncode == 0:
                    raise
        for folder, folders, files in os.walk(fresh, onerror=reraise):
            for path in (os.path.join(folder, name) for name in folders + files):
                if stat.S_IFMT(os.lstat(path).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
                    raise HutchError(f"{os.path.relpath(path, fresh)!r} in {self._path!r} "
                                     "is neither a file nor a folder")

    @contextmanager
    def _reading(self, stdout: Any) -> Iterator[IO[bytes]]:
        with self._inside(READ, stdout=stdout) as pipe:
            yield pipe
        # A hidden file reads as empty, which must not pass for its content.
        result = self._jobs[-1].result("", "")
        for blocked in result.blocked:
            if blocked.wall == "path" and not result.stdout_bytes:
                raise OSError(errno.EACCES, blocked.detail, self._path)

    def _inside(self, script: str, *words: str, **stream: Any) -> ContextManager[IO[bytes]]:
        return self._job("exec", [*self._place, "--", "sh", "-c", REGULAR + script, "sh",
                                  self._path, *words], self._cwd, **stream)

    @contextmanager
    def _job(self, verb: str, words: list[str], cwd: str, **stream: Any) -> Iterator[IO[bytes]]:
        """Gives the pipe, if the stream is one."""
        with open(os.memfd_create("errors"), "w+b") as errors:
            job = Job(verb, ["--max-output=none", "--env=LC_ALL=C", *words], cwd, stderr=errors,
                      **{"stdin": DEVNULL, "stdout": DEVNULL, **stream})
            self._jobs.append(job)
            pipe = job.client.stdin or job.client.stdout
            try:
                if self._is_cancelled:
                    raise HutchError("the transfer was cancelled")
                yield widen(pipe) if pipe else errors
                close(pipe)
                job.ends_within(None)
            finally:
                job.stop()
                close(pipe)
            errors.seek(0)
            self._check(job.result("", errors.read(4096).decode(errors="replace").strip()))

    def _check(self, result: Result) -> None:
        for note in result.notes:
            logger.warning("%s", note)
        if result.ok:
            return
        if result.status != "exited" or not result.stderr:
            raise HutchError(f"{self._path}: {result.message}")
        for code in ERRORS:
            if result.stderr.splitlines()[0].endswith(os.strerror(code)):
                raise OSError(code, os.strerror(code), self._path)
        raise HutchError(f"{self._path}: {result.stderr}")


def reraise(error: OSError) -> None:
    raise error


def widen(pipe: IO[bytes]) -> IO[bytes]:
    """A larger pipe saves most of the switches between its two ends."""
    with suppress(OSError):
        fcntl.fcntl(pipe, F_SETPIPE_SZ, 1 << 20)
    return pipe


def close(pipe: IO[bytes] | None) -> None:
    if pipe:
        with suppress(BrokenPipeError):
            pipe.close()
