/** One command in a sandbox of its own. */

import { type Command, flags, invoke, jsonOf, type Options, wordsOf } from "./program.js";
import { readResult, type Result } from "./result.js";

export interface RunOptions extends Options {
  input?: string | Uint8Array | undefined;
  /** Ends the sandbox. */
  signal?: AbortSignal | undefined;
}

/** The kernel takes 128 KiB in one argument. */
const LONGEST_ARGUMENT = 100_000;

/** Runs a list of words, or a string in the shell, as `hutch run` would from `cwd`. */
export async function run(command: Command, options: RunOptions = {}): Promise<Result> {
  const { input, cwd, signal, ...policy } = options;
  const words = ["run", "--json", "--read-ahead", ...flags(policy), ...wordsOf(command)];
  return readResult(jsonOf(await invoke(words, { input, cwd, signal, ask: policy.ask })));
}

/** Runs the code with an isolated python3, in an empty workspace unless one is given. */
export function runPython(code: string, options: RunOptions = {}): Promise<Result> {
  const source = Buffer.from(code);
  let { input } = options;
  if (source.length > LONGEST_ARGUMENT || code.includes("\0")) {
    input = Buffer.concat([source, Buffer.from(input ?? "")]);
    code = `exec(compile(__import__('sys').stdin.buffer.read(${String(source.length)}).decode(), ` +
      "'<string>', 'exec'))";
  }
  return run(["python3", "-I", "-B", "-u", "-c", code],
             { ...options, input, workspace: options.workspace ?? "none" });
}
