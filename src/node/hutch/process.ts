/** A job with real streams, through `hutch exec`. */

import { EventEmitter, once } from "node:events";
import type { Readable } from "node:stream";
import { StringDecoder } from "node:string_decoder";

import { collect, complaint, Program, type Start } from "./program.js";
import { HutchError, readResult, type Result } from "./result.js";

const MOST_UNREAD = 64 << 20;
const NEWLINE = 10;

const CANCELLED_EARLY: Result = {
  ok: false, status: "cancelled", exitCode: 143, signal: "SIGTERM", timedOut: false, seconds: 0,
  message: "Cancelled before it started.", stdout: "", stderr: "", stdoutBytes: 0, stderrBytes: 0,
  truncated: false, usage: { cpuSeconds: 0, peakMemoryBytes: 0 }, limitsBy: {}, blocked: [],
  notes: [], runtime: "native", ports: [],
};

/** One `hutch exec`, or `hutch run`, whose streams are the caller's to serve. */
export class Job extends Program {
  readonly #report: Promise<string>;

  constructor(verb: string, words: string[], cwd: string, streams: Start["stdio"]) {
    super([verb, "--quiet", "--read-ahead", "--result=/dev/fd/3", ...words],
          { cwd, stdio: [...streams, "pipe"], detached: true });
    this.#report = collect(this.pipe(3));
  }

  async result(stdout: string, stderr: string): Promise<Result> {
    const [exitCode, report] = await Promise.all([this.ended, this.#report]);
    if (report) return { ...readResult(JSON.parse(report)), stdout, stderr };
    if (exitCode === "SIGTERM") return structuredClone(CANCELLED_EARLY);
    throw new HutchError(complaint(exitCode, stderr || stdout));
  }
}

/** One stream of a process. Iterating gives lines of text, with their ends. */
export interface Output extends AsyncIterable<string> {
  /** The bytes that have come, waiting for some if need be. Empty at the end. */
  read(): Promise<Buffer>;
}

/** It collects as the bytes come, so the process need not wait for a reader. */
class Collector implements Output {
  hasGap = false;
  readonly #changed = new EventEmitter().setMaxListeners(0);
  #unread: Buffer[] = [];
  #size = 0;
  #firstNewline = -1; // the index of the first piece that has one
  #hasEnded = false;
  #mayDrop = false;

  /** With a listener it keeps everything, and maxOutput is the bound. */
  constructor(private readonly source: Readable, listener?: (text: string) => void) {
    const decoder = new StringDecoder();
    const tell = (text: string) => { if (text) listener?.(text); };
    source.on("data", (piece: Buffer) => {
      if (this.#firstNewline < 0 && piece.includes(NEWLINE)) this.#firstNewline = this.#unread.length;
      this.#unread.push(piece);
      this.#size += piece.length;
      if (listener) tell(decoder.write(piece));
      else if (this.#size >= MOST_UNREAD) this.#overflow();
      this.#changed.emit("change");
    }).on("close", () => {
      tell(decoder.end());
      this.#hasEnded = true;
      this.#changed.emit("change");
    });
  }

  async read(): Promise<Buffer> {
    while (!this.#hasEnded && !this.#size) await once(this.#changed, "change");
    return this.#take(this.#unread.length);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<string> {
    for (;;) {
      while (!this.#hasEnded && this.#firstNewline < 0 && this.#size < MOST_UNREAD)
        await once(this.#changed, "change");
      const piece = this.#unread[this.#firstNewline];
      const line = piece ? this.#take(this.#firstNewline, piece.indexOf(NEWLINE) + 1)
        : this.#take(this.#unread.length);
      if (!line.length) return;
      yield line.toString();
    }
  }

  letRun(): void {
    this.#mayDrop = true;
    this.source.resume();
  }

  async rest(): Promise<string> {
    while (!this.#hasEnded) await once(this.#changed, "change");
    return Buffer.concat(this.#unread).toString();
  }

  #overflow(): void {
    if (!this.#mayDrop) this.source.pause();
    while (this.#mayDrop && this.#size > MOST_UNREAD) {
      this.#size -= this.#unread.shift()?.length ?? 0;
      this.hasGap = true;
    }
  }

  /** Takes that many whole pieces, and `bytes` of the next. */
  #take(count: number, bytes = 0): Buffer {
    if (this.hasGap)
      throw new HutchError(`output was dropped: over ${String(MOST_UNREAD >> 20)} MiB went unread`);
    const pieces = this.#unread.splice(0, count), next = this.#unread[0];
    if (next) {
      pieces.push(next.subarray(0, bytes));
      this.#unread[0] = next.subarray(bytes);
    }
    const taken = Buffer.concat(pieces);
    this.#size -= taken.length;
    this.#firstNewline = this.#unread.findIndex((piece) => piece.includes(NEWLINE));
    if (this.#size < MOST_UNREAD) this.source.resume();
    return taken;
  }
}

/** A running job. With a terminal, all of its output is in `stdout`. */
export interface Process extends AsyncDisposable {
  readonly stdout: Output;
  readonly stderr: Output;
  /** Waits until the process has room for it. Rejects if that has ended. */
  write(data: string | Uint8Array): Promise<void>;
  /** On a terminal this types Ctrl-D. */
  closeInput(): void;
  /** The result, with the output that was not read. */
  wait(): Promise<Result>;
  /** SIGTERM, and SIGKILL three seconds later. Resolves when the job is gone. */
  kill(): Promise<void>;
}

export class RunningJob implements Process {
  readonly stdout: Collector;
  readonly stderr: Collector;
  readonly job: Job;

  constructor(words: string[], cwd: string, listener?: (text: string) => void) {
    this.job = new Job("exec", words, cwd, ["pipe", "pipe", "pipe"]);
    this.stdout = new Collector(this.job.pipe(1), listener);
    this.stderr = new Collector(this.job.pipe(2), listener);
  }

  write(data: string | Uint8Array): Promise<void> {
    return new Promise((done, fail) => this.job.pipe(0).write(data, (cause) => {
      if (cause) fail(new HutchError("the input of the process is closed", { cause }));
      else done();
    }));
  }

  closeInput(): void {
    this.job.pipe(0).end();
  }

  async wait(): Promise<Result> {
    this.stdout.letRun();
    this.stderr.letRun();
    const result = await this.job.result(await this.stdout.rest(), await this.stderr.rest());
    return { ...result, truncated: result.truncated || this.stdout.hasGap || this.stderr.hasGap };
  }

  kill(): Promise<void> {
    this.stdout.letRun();
    this.stderr.letRun();
    return this.job.stop();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.kill();
  }
}
