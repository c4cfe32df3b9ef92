/** One sandbox for a whole task. `hutch mcp` holds it, and `hutch exec` carries its streams. */

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { resolve } from "node:path";

import type { Asker } from "./ask.js";
import { Connection, Refusal } from "./connection.js";
import { type Applied, Draft } from "./draft.js";
import { onHost, Transfer } from "./files.js";
import { type Process, RunningJob } from "./process.js";
import {
  abortable, checkInput, collect, type Command, complaint, flags, invoke, jsonOf, type Options,
  Program, type Variables, variablesOf, wordsOf,
} from "./program.js";
import { camelCase, HutchError, readResult, type Result, SetupError } from "./result.js";
import { define, type Format, type Part, textOf, type Tool, ToolCall } from "./tools.js";

interface Abortable {
  /** Ends the processes that the call started. */
  signal?: AbortSignal | undefined;
}

interface JobOptions {
  /** In seconds, or as for --timeout. */
  timeout?: number | string | undefined;
  /** A path inside. */
  cwd?: string | undefined;
  env?: Variables | undefined;
}

export interface SpawnOptions extends JobOptions {
  pty?: boolean | undefined;
}

export interface CallOptions extends JobOptions, Abortable {
  input?: string | Uint8Array | undefined;
  maxOutput?: number | string | undefined;
  /** Gets the text of both streams as it comes. If it throws, the command is ended. */
  onOutput?: ((text: string) => unknown) | undefined;
}

interface DiffOptions {
  paths?: readonly string[];
  stat?: boolean;
  ignored?: boolean;
}

interface Reply {
  content: Part[];
  isError?: boolean;
  structuredContent?: { status?: string };
}

/** A profile's cap on output is meant for a model, and would cut a program's data. */
const MOST_OUTPUT = 64 << 20;

/** More than this is quicker through a pipe. In JSON a character takes up to six bytes. */
const LONGEST_INPUT = 6 << 20, TEXT_GROWTH = 6;

/** What `hutch draft apply` takes. */
const APPLY_OPTIONS =
  ["force", "ignored", "merge", "hide", "secrets", "image", "workspace", "quiet"];

function withCamelCase<T extends object>(options: T): T {
  return Object.fromEntries(
    Object.entries(options).map(([name, value]) => [camelCase(name), value])) as T;
}

/** An option that is ignored could be a limit that its caller counts on. */
function refuseOthers(given: object, known: string[] = []): void {
  for (const name of Object.keys(given))
    if (!known.includes(name)) throw new TypeError(`'${name}' is not an option here`);
}

/** JSON would turn NaN into null, which means no timeout. As text it is refused. */
function timeoutOf(given: JobOptions["timeout"]): JobOptions["timeout"] {
  return Number.isNaN(given) || given === -Infinity ? String(given) : given;
}

/** A string would be taken apart, and each of its letters be a path. */
function checkPaths(paths: unknown): void {
  if (typeof paths === "string") throw new TypeError("paths must be a list");
}

function shellText(command: Command): string {
  return typeof command === "string" ? command
    : command.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ");
}

function resultOf(reply: Reply): Result {
  if (!reply.structuredContent) throw new Refusal(textOf(reply.content));
  return readResult(reply.structuredContent);
}

/** Files in /tmp and background processes last from call to call. Calls run side by side. */
export class Sandbox implements AsyncDisposable {
  /** What `hutch exec` and `connect` know the sandbox by. */
  readonly name: string;
  /** Gets hutch's words on walls and the like, which a reply to a model hides from the program. */
  onWarning: (text: string) => void = () => undefined;

  readonly #options: Options;
  readonly #cwd: string;
  readonly #processes = new Set<RunningJob>();
  readonly #marks: string[] = [];
  #flags: string[];
  #place: string[] | undefined;
  #isJoined = false;
  #connection: Connection | undefined;
  #asker: Program | undefined;
  #closing: Promise<void> | undefined;

  /** Takes the options of `hutch mcp`, which has the agent profile. It starts at the first call. */
  constructor({ cwd = ".", ...given }: Options = {}) {
    const options = this.#options = withCamelCase(given);
    this.#cwd = resolve(cwd);
    this.name = typeof options.name === "string" ? options.name
      : `node-${randomBytes(6).toString("hex")}`;
    this.#flags = flags(options.name || options.fresh ? options : { ...options, nameTry: this.name });
  }

  /** A new sandbox, once it stands. */
  static async open(options: Options = {}): Promise<Sandbox> {
    const box = new Sandbox(options);
    try {
      await box.#open();
    } catch (error) {
      await box.close();
      throw error;
    }
    return box;
  }

  /** A running sandbox, by its name or else its draft's. It goes on after `close`. */
  static async connect(name: string, { cwd, workspace, ask, ...others }: {
    cwd?: string; workspace?: string; ask?: Asker;
  } = {}): Promise<Sandbox> {
    refuseOthers(others);
    const listed = jsonOf(await invoke(["ps", "--json", ...flags({ workspace })], { cwd })) as
      { name: string; workspace: string; draft: string | null; draft_workspace?: string }[];
    listed.sort((one, other) => other.workspace.length - one.workspace.length);
    const found = listed.find((entry) => entry.name === name) ??
      listed.find((entry) => entry.draft === name);
    if (!found) throw new SetupError(`no sandbox named ${name} is running here; see hutch ps --all`);
    const box = new Sandbox({
      cwd, name: found.name, draft: found.draft, workspace: found.draft_workspace ?? found.workspace,
    });
    box.#isJoined = true;
    box.#place = [`--workspace=${found.workspace}`, found.name];
    box.#flags = flags({ join: found.name, workspace: found.workspace });
    if (ask) await box.#takeQuestions(box.#place, ask);
    return box;
  }

  /** Ends every process inside. The draft stays. */
  close(): Promise<void> {
    return this.#closing ??= (async () => {
      await Promise.all([...this.#processes].map((process) => process.kill()));
      await Promise.all([this.#connection?.close(), this.#asker?.stop()]);
      await this.#dropMarks();
    })();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Runs a list of words, or a string in the shell. */
  async run(command: Command, options: CallOptions = {}): Promise<Result> {
    const { timeout, cwd, env, input, maxOutput, onOutput, signal, ...others } =
      withCamelCase(options);
    refuseOthers(others);
    const isText = typeof input === "string";
    const isShort = (input?.length ?? 0) * (isText ? TEXT_GROWTH : 1) <= LONGEST_INPUT;
    if (this.#isJoined || maxOutput !== undefined || onOutput || Array.isArray(env) ||
        !(isShort || this.#options.fresh))
      return this.#stream(command, { timeout, cwd, env, input, maxOutput, onOutput, signal });

    // A call to the server is the quickest way, but has no streams.
    const stdin = isText ? input : input && Buffer.from(input).toString("base64");
    return this.#call("run_shell", {
      command: shellText(command), timeout: timeoutOf(timeout), cwd, stdin,
      env: env && variablesOf(env),
    }, signal, { "hutch/stdinIsBase64": !isText });
  }

  /** Runs the code with python3, in the workspace. */
  async runPython(code: string, { timeout, signal, ...others }:
    Pick<CallOptions, "timeout" | "signal"> = {}): Promise<Result> {
    refuseOthers(others);
    return this.#isJoined ? this.run(["python3", "-B", "-u", "-"], { timeout, signal, input: code })
      : this.#call("execute_python", { code, timeout: timeoutOf(timeout) }, signal);
  }

  /** Starts a command. It has no timeout but the one given here. */
  async spawn(command: Command, options: SpawnOptions = {}): Promise<Process> {
    const { timeout = "none", cwd, env, pty, ...others } = options;
    refuseOthers(others);
    return this.#start(command, { timeout, chdir: cwd, env, tty: pty, maxOutput: "none" });
  }

  /** The whole file. */
  read(path: string, { signal }: Abortable = {}): Promise<Buffer> {
    return this.#move(path, signal, (transfer) => transfer.read());
  }

  /** Makes the folders above it too. */
  async write(path: string, data: string | Uint8Array, options: Abortable = {}): Promise<void> {
    // Who asks to append, as node:fs lets them, must not lose the file.
    if (((options as { flag?: unknown }).flag ?? "w") !== "w")
      throw new TypeError("write takes no flag");
    await this.#move(path, options.signal, (transfer) => transfer.write(data));
  }

  /** Copies a file or folder of the host's to `path`. */
  upload(source: string, path: string, { signal }: Abortable = {}): Promise<void> {
    return this.#move(path, signal,
                      (transfer) => onHost(source, transfer.upload(resolve(source))));
  }

  /** Copies a file or folder to `target` on the host. */
  download(path: string, target: string, { signal }: Abortable = {}): Promise<void> {
    return this.#move(path, signal,
                      (transfer) => onHost(target, transfer.download(resolve(target))));
  }

  /** Copies the draft. Without a name, the copy is dropped at `close`. */
  async checkpoint(name?: string): Promise<string> {
    const draft = this.#draft("checkpoint"), mark = name ?? `mark-${randomBytes(6).toString("hex")}`;
    await this.#open(); // which makes the draft
    await draft.change("copy", [draft.name, mark]);
    if (name === undefined) {
      this.#marks.push(mark);
      if (this.#closing) await this.#dropMarks();
      this.#checkOpen();
    }
    return mark;
  }

  /** Takes the draft back to a checkpoint. Every process ends, and /tmp is emptied. */
  async restore(mark: string): Promise<void> {
    const draft = this.#draft("restore");
    await draft.change("copy", [mark, draft.name], { force: true });
  }

  /** Another sandbox with the same options, on a copy of the draft. */
  async fork(draft: string): Promise<Sandbox> {
    if (this.#isJoined)
      throw new HutchError("the options of a connected sandbox are not known; use checkpoint");
    return Sandbox.open(
      { ...this.#options, cwd: this.#cwd, name: undefined, draft: await this.checkpoint(draft) });
  }

  /** The `tools` of a request to a model. Their descriptions state this sandbox's policy. */
  async tools<T = object>(format: Format): Promise<T[]> {
    const { tools } = await this.#request("tools/list") as { tools: Tool[] };
    return tools.map((tool) => define(tool, format) as T);
  }

  /** Makes a model's tool call and gives the reply to send it, even to its mistakes. */
  async dispatch<T = object>(call: object, { signal }: Abortable = {}): Promise<T> {
    const use = ToolCall.read(call);
    try {
      const reply = await this.#request("tools/call", { name: use.name, arguments: use.arguments() },
                                        signal) as Reply;
      // A sandbox that cannot be built is not for the model to mend.
      if (reply.structuredContent?.status === "setup_failed") resultOf(reply);
      return use.reply(reply.content, reply.isError ?? false) as T;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return use.reply([{ type: "text", text: error.message }], true) as T;
    }
  }

  /** The draft as a patch to read: bytes that are not UTF-8 become U+FFFD. */
  async diff(options: DiffOptions = {}): Promise<string> {
    return String(await this.patch(options));
  }

  /** The draft as a patch, byte for byte. */
  async patch({ paths = [], ...switches }: DiffOptions = {}): Promise<Buffer> {
    checkPaths(paths);
    return this.#draft("diff").diff(paths, switches);
  }

  /** Closes the sandbox and writes the draft to the workspace. */
  async apply({ paths = [], ...switches }: {
    paths?: readonly string[]; force?: boolean; ignored?: boolean; merge?: boolean;
  } = {}): Promise<Applied> {
    // Checked first, since closing loses /tmp and the processes.
    refuseOthers(switches, APPLY_OPTIONS);
    checkPaths(paths);
    const draft = this.#draft("apply");
    await this.close();
    return await draft.change("apply", [draft.name, ...paths], switches) as Applied;
  }

  /** Closes the sandbox and drops the draft. */
  async discard(): Promise<void> {
    const draft = this.#draft("discard");
    await this.close();
    await draft.change("discard", [draft.name]);
  }

  #draft(verb: string): Draft {
    return new Draft(this.#options, this.#cwd, verb);
  }

  async #dropMarks(): Promise<void> {
    // One that is gone already needs no dropping.
    for (const mark of this.#marks.splice(0))
      await this.#draft("discard").change("discard", [mark]).catch(() => undefined);
  }

  #checkOpen(): void {
    if (this.#closing) throw new HutchError("the sandbox is closed");
  }

  #request(method: string, params?: object, signal?: AbortSignal): Promise<unknown> {
    this.#checkOpen();
    this.#connection ??= new Connection(this.#flags, this.#cwd, this.#options.ask,
                                        (text) => { this.onWarning(text); });
    return this.#connection.request(method, params, signal);
  }

  async #call(name: string, args: object, signal?: AbortSignal, meta?: object): Promise<Result> {
    const _meta = { "hutch/maxOutput": MOST_OUTPUT, ...meta };
    return resultOf(await this.#request("tools/call", { name, arguments: args, _meta }, signal) as Reply);
  }

  async #open(): Promise<{ workspace?: string; unnamed?: string }> {
    return this.#isJoined ? {} : await this.#request("hutch/open") as object;
  }

  /** The words that name the sandbox to `hutch exec`, once it stands. */
  async #reach(): Promise<string[]> {
    if (!this.#place) {
      const { workspace, unnamed } = await this.#open();
      if (workspace === undefined)
        throw new HutchError(unnamed ?? "fresh keeps no sandbox to do this in");
      this.#place = [`--workspace=${workspace}`, this.name];
    }
    return this.#place;
  }

  async #takeQuestions(place: string[], ask: Asker): Promise<void> {
    const asker = this.#asker = new Program(
      ["ask", ...place], { cwd: this.#cwd, ask, stdio: ["ignore", "ignore", "pipe"], detached: true });
    const refusal = Promise.all([asker.ended, collect(asker.pipe(2))]).then(([exitCode, said]) => {
      throw new SetupError(complaint(exitCode, said));
    });
    await Promise.race([once(asker.pipe(3), "data"), refusal]);
    asker.hold(false);
  }

  async #start(command: Command, options: object,
               listener?: (text: string) => void): Promise<RunningJob> {
    const words = [...await this.#reach(),
                   ...flags({ ...options, mergeOutput: this.#options.mergeOutput }), ...wordsOf(command)];
    this.#checkOpen();
    const process = new RunningJob(words, this.#cwd, listener);
    const forget = () => this.#processes.delete(process);
    this.#processes.add(process);
    process.job.ended.then(forget, forget);
    return process;
  }

  async #stream(command: Command, options: CallOptions): Promise<Result> {
    const { timeout, cwd, env, input = "", onOutput, signal } = options;
    const maxOutput = options.maxOutput ?? this.#options.maxOutput ?? MOST_OUTPUT;
    const failure = new AbortController();
    let heard: Promise<unknown> = Promise.resolve();
    checkInput(input);
    signal?.throwIfAborted();
    const process = await this.#start(command, { timeout, chdir: cwd, env, maxOutput }, (text) => {
      heard = heard.then(() => failure.signal.aborted || onOutput?.(text))
        .catch((error: unknown) => { failure.abort(error); });
    });
    const kill = () => process.kill();
    return abortable(signal, kill, () => abortable(failure.signal, kill, async () => {
      process.job.pipe(0).end(input);
      const result = await process.wait();
      await heard;
      return result;
    })).finally(kill);
  }

  async #move<T>(path: string, signal: AbortSignal | undefined,
                 work: (transfer: Transfer) => Promise<T>): Promise<T> {
    const transfer = new Transfer(await this.#reach(), this.#cwd, path,
                                  (text) => { this.onWarning(text); });
    this.#checkOpen();
    return abortable(signal, () => { transfer.cancel(); }, () => work(transfer));
  }
}
