/** Files in and out. A command inside does the work, so they have a command's view and limits. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs/promises";
import { basename, dirname, join } from "node:path";

import { Job } from "./process.js";
import { collect, type Start } from "./program.js";
import { HutchError, type Result } from "./result.js";

const LONGEST_READ = 1 << 30;

// A planted pipe or device would never end. For a folder or no file, cat says what is wrong.
const REGULAR = `case $1 in /*) ;; '~'/*) set -- "$HOME/\${1#??}" "$2";;
*) set -- "./$1" "$2";; esac
[ -f "$1" ] || [ -d "$1" ] || [ ! -e "$1" ] || { echo not a regular file >&2; exit 1; }; `;
const READ = 'exec cat "$1"';
const WRITE = '[ -d "${1%/*}/" ] || mkdir -p "${1%/*}" && cat > "$1"';
// A file of the source's size, $2, may be the source, so it is written over and not emptied first.
const UPLOAD = 'if [ -s "$1" ] && [ "$(wc -c < "$1")" -eq "$2" ] 2> /dev/null; ' +
  `then cat 1<> "$1"; else ${WRITE}; fi`;
const MAKE_PROGRAM = ' && chmod +x "$1"';
const UNPACK = 'mkdir -p "$1" && exec tar -xof - -C "$1"';
// Links are followed inside, where they cannot lead to a file of the host's. $2 is the download's
// own scratch folder, which is in view if the target lies in the workspace. Some builds of
// BusyBox have no --exclude.
const PACK = "skip=--exclude=$2; tar $skip -cf - /dev/null > /dev/null 2>&1 || skip=; " +
  'exec tar $skip -chf - -C "$1" .';
// A folder that its owner cannot write to could be neither moved into place nor removed.
const UNPACK_ON_HOST =
  "tar -xof - -C /out; code=$?; cat > /dev/null; chmod -R u+rwX /out && exit $code";

const ERRORS = {
  ENOENT: "No such file or directory",
  EACCES: "Permission denied",
  EPERM: "Operation not permitted",
  EROFS: "Read-only file system",
  EISDIR: "Is a directory",
  ENOTDIR: "Not a directory",
  EEXIST: "File exists",
  ENOTEMPTY: "Directory not empty",
  ENOSPC: "No space left on device",
  EFBIG: "File too large",
  ELOOP: "Too many levels of symbolic links",
  ENAMETOOLONG: "File name too long",
};

type Stream = Start["stdio"][number];

async function withFile<T>(path: string, mode: string, use: (fd: number) => Promise<T>): Promise<T> {
  const file = await fs.open(path, mode);
  return use(file.fd).finally(() => file.close());
}

/** With the `code` and `path` of an error from node:fs. */
function fileError(path: string, code: string, text: string): Error {
  return Object.assign(new HutchError(`${path}: ${text}`), { code, path });
}

/** Makes an error of the host's one of ours, about the path that the caller gave. */
export async function onHost(path: string, work: Promise<void>): Promise<void> {
  try {
    await work;
  } catch (error) {
    const { code = "", syscall, message } = error as NodeJS.ErrnoException;
    if (!syscall || syscall.startsWith("spawn")) throw error;
    throw fileError(path, code, (ERRORS as Record<string, string>)[code] ?? message);
  }
}

/** One file or folder. */
export class Transfer {
  readonly #jobs: Job[] = [];
  #isCancelled = false;

  constructor(private readonly place: string[], private readonly cwd: string,
              private readonly path: string, private readonly warn: (note: string) => void) {}

  cancel(): void {
    this.#isCancelled = true;
    for (const job of this.#jobs) void job.stop();
  }

  async read(): Promise<Buffer> {
    const job = this.#inside(READ, "ignore", "pipe"), pipe = job.pipe(1), pieces: Buffer[] = [];
    pipe.on("data", (piece: Buffer) => {
      pieces.push(piece);
      if (pipe.bytesRead > LONGEST_READ) pipe.destroy();
    });
    const [outcome] = await Promise.allSettled([this.#finishReading(job), once(pipe, "close")]);
    if (pipe.bytesRead > LONGEST_READ) throw this.#error("EFBIG", "over 1 GiB; use download");
    if (outcome.status === "rejected") throw outcome.reason;
    return Buffer.concat(pieces);
  }

  async write(data: string | Uint8Array): Promise<void> {
    const bytes = typeof data === "string" ? Buffer.from(data) : data;
    // Checked first, since the command would empty the file.
    if (!(bytes instanceof Uint8Array)) throw new TypeError("data must be a string or bytes");
    const job = this.#inside(WRITE, "pipe", "ignore");
    job.pipe(0).end(bytes);
    await this.#finish(job);
  }

  async upload(source: string): Promise<void> {
    const status = await fs.stat(source);
    if (!status.isDirectory()) {
      const script = UPLOAD + (status.mode & fs.constants.S_IXUSR ? MAKE_PROGRAM : "");
      await withFile(source, "r", (fd) =>
        this.#finish(this.#inside(script, fd, "ignore", String(status.size))));
      return;
    }
    const tar = spawn("tar", ["-cf", "-", "-C", source, "."],
                      { stdio: ["ignore", "pipe", "pipe"], env: { ...process.env, TAR_OPTIONS: "" } });
    const said = collect(tar.stderr);
    try {
      await once(tar, "spawn");
      const job = this.#inside(UNPACK, tar.stdout, "ignore");
      tar.stdout.destroy();
      await Promise.all([this.#finish(job), once(tar, "exit")]);
    } finally {
      tar.stdout.destroy();
    }
    if (tar.exitCode !== 0) throw new HutchError((await said).trim() || "tar was killed");
  }

  /** The target appears only when it is whole. */
  async download(target: string): Promise<void> {
    await fs.mkdir(dirname(target), { recursive: true });
    const folder = await fs.mkdtemp(join(dirname(target), ".hutch-")), fresh = join(folder, "new");
    try {
      // If the target lies in the workspace, a command could have put a link at `fresh`.
      await withFile(fresh, "wx", (fd) => this.#finishReading(this.#inside(READ, "ignore", fd)))
        .catch((error: unknown) => {
          if ((error as NodeJS.ErrnoException).code !== "EISDIR") throw error;
          return this.#downloadFolder(fresh);
        });
      await fs.rename(fresh, target);
    } finally {
      await fs.rm(folder, { recursive: true, force: true });
    }
  }

  /** The archive comes from inside, so it is unpacked where it can reach nothing else. */
  async #downloadFolder(fresh: string): Promise<void> {
    await fs.unlink(fresh);
    await fs.mkdir(fresh);
    const packer = this.#inside(PACK, "ignore", "pipe", basename(dirname(fresh)));
    const unpacker = this.#start("run", [
      "--workspace=none", "--rw=.:/out", "--toolchains=none", "--", "sh", "-c", UNPACK_ON_HOST,
    ], fresh, packer.pipe(1), "ignore");
    packer.pipe(1).destroy();
    const outcomes = await Promise.allSettled([this.#finish(packer), this.#finish(unpacker)]);
    // A packer that lost its reader is not the cause.
    for (const outcome of await packer.ended === 141 ? outcomes.reverse() : outcomes)
      if (outcome.status === "rejected") throw outcome.reason;
    await this.#checkKinds(fresh);
  }

  async #checkKinds(folder: string): Promise<void> {
    for (const entry of await fs.readdir(folder, { withFileTypes: true })) {
      if (entry.isDirectory()) await this.#checkKinds(join(folder, entry.name));
      else if (!entry.isFile())
        throw new HutchError(`'${entry.name}' in '${this.path}' is neither a file nor a folder`);
    }
  }

  #inside(script: string, stdin: Stream, stdout: Stream, ...more: string[]): Job {
    const words = [...this.place, "--", "sh", "-c", REGULAR + script, "sh", this.path, ...more];
    return this.#start("exec", words, this.cwd, stdin, stdout);
  }

  #start(verb: string, words: string[], cwd: string, stdin: Stream, stdout: Stream): Job {
    if (this.#isCancelled) throw new HutchError("the transfer was cancelled");
    const job = new Job(verb, ["--max-output=none", "--env=LC_ALL=C", ...words], cwd,
                        [stdin, stdout, "pipe"]);
    this.#jobs.push(job);
    return job;
  }

  /** A hidden file reads as empty, which must not pass for its content. */
  async #finishReading(job: Job): Promise<void> {
    const { blocked, stdoutBytes } = await this.#finish(job);
    const hidden = blocked.find(({ wall }) => wall === "path");
    if (hidden && !stdoutBytes) throw this.#error("EACCES", hidden.detail);
  }

  async #finish(job: Job): Promise<Result> {
    let said = "";
    job.pipe(2).setEncoding("utf8").on("data", (text: string) => {
      said = (said + text).slice(0, 4096);
    });
    await Promise.all([job.ended, once(job.pipe(2), "close")]);
    const result = await job.result("", said.trim());
    result.notes.forEach((note) => { this.warn(note); });
    if (result.ok) return result;
    if (result.status !== "exited" || !result.stderr)
      throw new HutchError(`${this.path}: ${result.message}`);
    for (const [code, text] of Object.entries(ERRORS))
      if (result.stderr.split("\n")[0]?.endsWith(text)) throw this.#error(code, text);
    throw new HutchError(`${this.path}: ${result.stderr}`);
  }

  #error(code: string, text: string): Error {
    return fileError(this.path, code, text);
  }
}
