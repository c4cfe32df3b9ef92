/// <reference types="node" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />

/** Run commands in a hutch sandbox. Options are those of hutch(1), which holds all policy. */

export type { Answer, Asker, Question } from "./ask.js";
export type { Applied } from "./draft.js";
export type { Output, Process } from "./process.js";
export type { Command, Options } from "./program.js";
export { type Blocked, ConflictError, HutchError, type Result, SetupError } from "./result.js";
export { run, runPython, type RunOptions } from "./run.js";
export { type CallOptions, Sandbox, type SpawnOptions } from "./sandbox.js";
export type { Format } from "./tools.js";
