/** The `hutch draft` commands for one draft. */

import { complaint, flags, invoke, jsonOf, type Options, type Said } from "./program.js";
import { ConflictError, HutchError, renamed } from "./result.js";

/** The fields of `hutch draft apply --json`. */
export interface Applied {
  applied: string[];
  held: string[];
  ignored: number;
  remaining: number;
  dropped: boolean;
  merged: string[];
  kept: string[];
  waiting: string[];
  undo: string | null;
  notUndoable: string[];
  notes: string[];
}

export class Draft {
  readonly name: string;

  constructor(private readonly sandbox: Options, private readonly cwd: string, verb: string) {
    if (typeof sandbox.draft !== "string")
      throw new HutchError(`there is nothing to ${verb}: this sandbox has no draft`);
    this.name = sandbox.draft;
  }

  async diff(paths: readonly string[], switches: object): Promise<Buffer> {
    const said = await this.#invoke("diff", flags(switches), [this.name, ...paths]);
    if (said.exitCode !== 0) throw new HutchError(complaint(said.exitCode, said.stderr));
    return said.stdout;
  }

  /** For the verbs that answer in JSON. */
  async change(verb: string, operands: readonly string[], switches: object = {}): Promise<unknown> {
    const members = jsonOf(await this.#invoke(verb, ["--json", ...flags(switches)], operands));
    const { error, conflicts } = members as { error?: string; conflicts?: string[] };
    if (error === undefined) return renamed(members);
    throw conflicts?.length ? new ConflictError(error, conflicts) : new HutchError(error);
  }

  async #invoke(verb: string, switches: string[], operands: readonly string[]): Promise<Said> {
    const { cwd, sandbox: { profile, image } } = this;
    let { workspace } = this.sandbox;
    if (typeof workspace === "string" ? workspace.startsWith(":") : profile) {
      // A profile may name the workspace, and that may be a folder of an image.
      const words = ["explain", "--json", ...flags({ profile, image, workspace })];
      workspace = (jsonOf(await invoke(words, { cwd })) as Options).workspace ?? workspace;
    }
    return invoke(["draft", verb, ...flags({ workspace }), ...switches, "--", ...operands], { cwd });
  }
}
