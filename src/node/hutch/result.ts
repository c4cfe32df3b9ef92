/** What comes back: a result, or an error. */

/** A wall that the command hit, and the flags that would allow it, if any would. */
export interface Blocked {
  wall: string;
  detail: string;
  allowWith: string | null;
}

/** The fields of `hutch run --json`. */
export interface Result {
  /** Whether the exit code is 0. */
  ok: boolean;
  status: string;
  exitCode: number;
  signal: string | null;
  timedOut: boolean;
  seconds: number;
  message: string;
  stdout: string;
  stderr: string;
  stdoutBytes: number;
  stderrBytes: number;
  truncated: boolean;
  usage: { cpuSeconds: number; peakMemoryBytes: number };
  limitsBy: Record<string, string | null>;
  blocked: Blocked[];
  notes: string[];
  runtime: "native" | "runsc";
  ports: { host: number; inside: number }[];
}

/** hutch could not do what was asked. A command that fails is a Result, never this. */
export class HutchError extends Error {
  override name = "HutchError";
}

/** The sandbox could not be built, and the command never ran. */
export class SetupError extends HutchError {
  override name = "SetupError";
}

/** The draft was not applied, because `paths` changed on the host too. */
export class ConflictError extends HutchError {
  override name = "ConflictError";

  constructor(message: string, readonly paths: string[]) {
    super(message);
  }
}

export function camelCase(name: string): string {
  return name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

export function renamed(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(renamed);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([name, member]) => [camelCase(name), renamed(member)]));
}

export function readResult(json: unknown): Result {
  const members = renamed(json) as Omit<Result, "ok" | "ports">;
  if (members.status === "setup_failed") throw new SetupError(members.message);
  return { ok: members.exitCode === 0, ports: [], ...members };
}
