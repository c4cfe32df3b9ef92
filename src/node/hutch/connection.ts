/** JSON-RPC with one `hutch mcp`. */

import { onLines } from "./lines.js";
import { abortable, complaint, Program } from "./program.js";
import { HutchError, SetupError } from "./result.js";

const LONGEST_MESSAGE = 32 << 20;
const EXIT_SETUP_FAILED = 125;

/** The server would not make this call, and goes on. */
export class Refusal extends HutchError {}

interface Reply {
  id?: number | null;
  result?: unknown;
  error?: { message: string; data?: { status?: string; message: string } };
}

/** The server cannot read half of a surrogate pair, which JSON.stringify would pass on. */
function wellFormed(_: string, value: unknown): unknown {
  return typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\ufffd") : value;
}

/** In JSON a control character takes six bytes, so the output of one call can outgrow a string. */
function tooLong(start: string): Reply {
  const message = "the command ran, but its output is too long for one reply; pass maxOutput";
  return { id: Number(/"id":(\d+)/.exec(start)?.[1]), error: { message } };
}

export class Connection {
  readonly #server: Program;
  readonly #waiting = new Map<number, { done(result: unknown): void; fail(error: Error): void }>();
  #lastId = 0;
  #end: Error | undefined;

  constructor(flags: string[], cwd: string, ask: unknown, warn: (line: string) => void) {
    const server = this.#server =
      new Program(["mcp", ...flags], { cwd, ask, stdio: ["pipe", "pipe", "pipe"], detached: true });
    let last = "";
    onLines(server.pipe(1), (line, isWhole) => {
      this.#deliver(isWhole ? JSON.parse(line) as Reply : tooLong(line));
    });
    onLines(server.pipe(2), (line) => { warn((last = line).replace(/^hutch: /, "")); });
    const read = [1, 2].map((fd) => new Promise((done) => server.pipe(fd).on("close", done)));
    Promise.all([server.ended, ...read]).then(([exitCode]) => {
      throw new (exitCode === EXIT_SETUP_FAILED ? SetupError : HutchError)(complaint(exitCode, last));
    }).catch((error: unknown) => { this.#failAll(error as Error); });

    this.request("initialize", {
      protocolVersion: "2025-11-25",
      capabilities: {},
      clientInfo: { name: "hutch-node", version: "1" },
    }).catch(() => undefined);
    this.#send({ method: "notifications/initialized" });
  }

  /** The signal ends what the request started. */
  async request(method: string, params: object = {}, signal?: AbortSignal): Promise<unknown> {
    if (this.#end) throw this.#end;
    const id = ++this.#lastId;
    const cancel = () => {
      this.#send({ method: "notifications/cancelled", params: { requestId: id } });
      this.#waiting.get(id)?.done(undefined);
    };
    try {
      return await abortable(signal, cancel, () => new Promise((done, fail) => {
        this.#send({ id, method, params });
        this.#waiting.set(id, { done, fail });
        this.#server.hold(true);
      }));
    } finally {
      this.#waiting.delete(id);
      // A sandbox that is never closed ends with the program, and must not keep that running.
      if (this.#isIdle()) this.#server.hold(false);
    }
  }

  /** Returns when every process is gone and the draft is free. */
  async close(): Promise<void> {
    this.#failAll(new HutchError("the sandbox is closed"));
    await this.#server.stop();
  }

  #isIdle(): boolean {
    return !this.#waiting.size && !this.#end;
  }

  #send(message: object): void {
    const line = Buffer.from(JSON.stringify({ jsonrpc: "2.0", ...message }, wellFormed) + "\n");
    if (line.length > LONGEST_MESSAGE)
      throw new Refusal(`a call may have at most ${String(LONGEST_MESSAGE >> 20)} MiB`);
    this.#server.pipe(0).write(line);
  }

  #failAll(error: Error): void {
    this.#end ??= error;
    for (const request of this.#waiting.values()) request.fail(error);
  }

  #deliver({ id, result, error }: Reply): void {
    const request = this.#waiting.get(id ?? 0);
    if (!error) request?.done(result);
    // Nothing says whose request it was, and that caller would wait for ever.
    else if (typeof id !== "number") this.#failAll(new HutchError(error.message));
    else if (error.data?.status) request?.fail(new SetupError(error.data.message));
    else request?.fail(new Refusal(error.message));
  }
}
