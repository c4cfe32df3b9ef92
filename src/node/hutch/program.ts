/** The hutch command: finding it, spelling its options, and starting and stopping it. */

import { type ChildProcess, type IOType, spawn } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import type { Socket } from "node:net";
import { resolve } from "node:path";
import type { Readable } from "node:stream";
import { fileURLToPath } from "node:url";

import { type Asker, serveQuestions } from "./ask.js";
import { HutchError, SetupError } from "./result.js";

/** A list of words, or a string for the shell. */
export type Command = string | readonly string[];

type Value = string | number | boolean;

/** Values for variables, or the names of the caller's own. */
export type Variables = Readonly<Record<string, Value | undefined>> | readonly string[];

/** The options of hutch(1): `allowHost` or `allow_host` is --allow-host. A list repeats one. */
export interface Options {
  /** The directory that hutch starts in. */
  cwd?: string | undefined;
  env?: Variables | undefined;
  ask?: boolean | Asker | undefined;
  [option: string]: Value | object | null | undefined;
}

/** Asked to stop, hutch ends the sandbox and tidies up. Only if it does not is it killed. */
const PATIENCE_MS = 30_000;

/** The hutch that was packed with this package, or else the one on PATH. */
function findProgram(): string {
  const packed = fileURLToPath(new URL("../bin/hutch", import.meta.url));
  return existsSync(packed) ? packed : "hutch";
}

function spell(name: string, value: unknown): string {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number")
    return String(name === "env" || Number.isInteger(value) ? value : Number(value.toFixed(3)));
  if (typeof value === "string") return value;
  throw new TypeError(`${name} cannot be of type ${typeof value}`);
}

export function variablesOf(env: object): Record<string, string> {
  const given = Object.entries(env).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given.map(([name, value]) => {
    if (name.includes("=")) throw new TypeError(`'${name}' is not the name of a variable`);
    return [name, spell("env", value)];
  }));
}

function spellEach(name: string, option: unknown): string[] {
  if (option === undefined || option === null) return [];
  if (name === "ask" && typeof option === "function") return [];
  if (Array.isArray(option)) return option.map((value) => spell(name, value));
  if (name === "env" && typeof option === "object")
    return Object.entries(variablesOf(option)).map((pair) => pair.join("="));
  return [spell(name, option)];
}

/** Each flag is one word, so that no value can be read as another flag. */
export function flags(options: object): string[] {
  return Object.entries(options).flatMap(([name, option]) => {
    if (["json", "help", "command"].includes(name) || !/^[a-z]\w*$/.test(name))
      throw new TypeError(`'${name}' is not an option here`);
    const flag = name.replace(/_|(?=[A-Z])/g, "-").toLowerCase();
    return spellEach(name, option).map((value) => `--${flag}=${value}`);
  });
}

export function wordsOf(command: Command): string[] {
  return typeof command === "string" ? [`--command=${command}`] : ["--", ...command];
}

/** Checked before the command starts, which would wait for ever on an input that never ends. */
export function checkInput(input: unknown): void {
  if (typeof (input ?? "") !== "string" && !ArrayBuffer.isView(input))
    throw new TypeError("input must be a string or bytes");
}

export function complaint(exitCode: number | string, stderr: string): string {
  return stderr.trim().replace(/^hutch: /, "") ||
    `hutch ended with status ${String(exitCode)} and gave no answer`;
}

/** All that comes from a stream. It never fails: how hutch ended tells whether that is all. */
function collectBytes(stream: Readable): Promise<Buffer> {
  const pieces: Buffer[] = [];
  stream.on("data", (piece: Buffer) => pieces.push(piece));
  return new Promise<void>((done) => stream.on("close", done)).then(() => Buffer.concat(pieces));
}

export function collect(stream: Readable): Promise<string> {
  return collectBytes(stream).then(String);
}

export interface Start {
  cwd?: string | undefined;
  stdio: (IOType | number | Readable)[];
  ask?: unknown;
  /** In its own session it is spared the terminal's Ctrl-C. */
  detached?: boolean;
}

function isReal(path: string): boolean {
  return existsSync(path) && realpathSync(path) === path;
}

/** Node gives only a code, and blames the program for a directory that is missing. */
function whyNotStarted({ code, message }: NodeJS.ErrnoException, cwd = "."): string {
  if (code === "E2BIG") return "the command or an option is too long; each may have 128 KiB";
  const isMissing = code === "ENOTDIR" || (code === "ENOENT" && !existsSync(cwd));
  return isMissing ? "there is no such directory" : message;
}

/** One process of hutch's. */
export class Program {
  /** Its exit code or signal. Rejects if it could not be started. */
  readonly ended: Promise<number | string>;
  readonly #child: ChildProcess;
  #isStopping = false;

  constructor([verb = "", ...words]: string[], { cwd, stdio, ask, detached = false }: Start) {
    const asks = typeof ask === "function";
    // By $PWD hutch sees whether a planted link led to the directory, or to this program's own.
    const named = cwd === undefined ? undefined : resolve(cwd);
    const env = !named || isReal(named) ? process.env : { ...process.env, PWD: named };
    const cannotStart = (why: string) =>
      new SetupError(`cannot start hutch in ${cwd ?? "."}: ${why}`);
    try {
      this.#child = spawn(
        findProgram(), [verb, ...asks ? [`--ask-fd=${String(stdio.length)}`] : [], ...words],
        { cwd, env, detached, stdio: asks ? [...stdio, "pipe"] : stdio });
    } catch (error) {
      throw error instanceof TypeError ? error : cannotStart(whyNotStarted(error as Error, cwd));
    }
    const child = this.#child;
    this.ended = new Promise((done, fail) => {
      child.on("exit", (code, signal) => { done(code ?? String(signal)); });
      child.on("error", (error) => { fail(cannotStart(whyNotStarted(error, cwd))); });
    });
    this.ended.catch(() => undefined);
    // Out of descriptors, Node gives a child that has no list of streams.
    if (!Array.isArray(child.stdio)) throw cannotStart("too many open files");
    // A writer hears of a broken pipe by its callback.
    for (const pipe of child.stdio) pipe?.on("error", () => undefined);
    if (asks) serveQuestions(this.pipe(stdio.length), ask as Asker);
  }

  pipe(fd: number): Socket {
    return this.#child.stdio[fd] as Socket;
  }

  /** Whether it keeps Node from exiting. */
  hold(holds: boolean): void {
    for (const handle of [this.#child, ...this.#child.stdio as (Socket | null)[]])
      handle?.[holds ? "ref" : "unref"]();
  }

  /** Returns when it is gone. A second signal would take away the command's time to tidy up. */
  async stop(): Promise<void> {
    this.hold(true);
    if (!this.#isStopping && this.#child.pid !== undefined) this.#child.kill();
    this.#isStopping = true;
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), PATIENCE_MS);
    await this.ended.catch(() => undefined);
    clearTimeout(timer);
  }
}

/** Calls `stop` if the signal fires during the work, and then throws the signal's reason. */
export async function abortable<T>(signal: AbortSignal | undefined, stop: () => unknown,
                                   work: () => Promise<T>): Promise<T> {
  signal?.throwIfAborted();
  const listener = () => void stop();
  signal?.addEventListener("abort", listener);
  try {
    return await work();
  } finally {
    signal?.removeEventListener("abort", listener);
    signal?.throwIfAborted();
  }
}

export interface Said {
  exitCode: number | string;
  stdout: Buffer;
  stderr: string;
}

/** Runs hutch to its end. */
export async function invoke(
  words: string[], { cwd, input, ask, signal }: Pick<Start, "cwd" | "ask"> & {
    input?: string | Uint8Array | undefined;
    signal?: AbortSignal | undefined;
  },
): Promise<Said> {
  checkInput(input);
  signal?.throwIfAborted();
  const stdin = input === undefined ? "ignore" : "pipe";
  const program = new Program(words, { cwd, ask, stdio: [stdin, "pipe", "pipe"] });
  if (input !== undefined) program.pipe(0).end(input);
  const [exitCode, stdout, stderr] = await abortable(signal, () => program.stop(), () =>
    Promise.all([program.ended, collectBytes(program.pipe(1)), collect(program.pipe(2))]));
  return { exitCode, stdout, stderr };
}

export function jsonOf(said: Said): unknown {
  try {
    return JSON.parse(String(said.stdout));
  } catch {
    throw new HutchError(complaint(said.exitCode, said.stderr));
  }
}
