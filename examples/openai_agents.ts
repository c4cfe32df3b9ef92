// A session for a SandboxAgent of the OpenAI Agents SDK: its shell, apply_patch and view_image.
//
//   const session = await HutchSession.open(await Sandbox.open({ draft: "task" }));
//   await run(new SandboxAgent({ name: "Coder", model }), "Fix the test", { sandbox: { session } });

import { setTimeout } from "node:timers/promises";

import { applyDiff, type Editor } from "@openai/agents-core";
import {
  type ExecCommandArgs, Manifest, type SandboxSession, type WriteStdinArgs,
} from "@openai/agents-core/sandbox";
import {
  elapsedSeconds, formatExecResponse, imageOutputFromBytes, truncateOutput,
} from "@openai/agents-core/sandbox/internal";
import type { Output, Process, Result, Sandbox } from "hutch";

const MOST_UNSEEN = 1 << 20;

class Job {
  readonly ended: Promise<Result>;
  unseen = "";

  constructor(readonly process: Process) {
    this.ended = Promise.all([this.collect(process.stdout), this.collect(process.stderr)])
      .then(() => process.wait());
  }

  private async collect(stream: Output) {
    const decoder = new TextDecoder();
    for (let bytes; (bytes = await stream.read()).length;) {
      this.unseen += decoder.decode(bytes, { stream: true });
      if (this.unseen.length > MOST_UNSEEN)
        this.unseen = "[earlier output was dropped]\n" + this.unseen.slice(-MOST_UNSEEN / 2);
    }
  }
}

export class HutchSession implements SandboxSession {
  private readonly jobs = new Map<number, Job>();
  private lastId = 0;

  private constructor(readonly box: Sandbox, readonly state: { manifest: Manifest }) {}

  /** To resume, pass a sandbox from Sandbox.connect, or a new one on the same draft. */
  static async open(box: Sandbox) {
    const root = (await box.run("pwd")).stdout.slice(0, -1);
    return new HutchSession(box, { manifest: new Manifest({ root }) });
  }

  supportsPty = () => true;
  close = () => this.box.close();
  readFile = ({ path }: { path: string }) => this.box.read(path);
  pathExists = async (path: string) => (await this.box.run(["test", "-e", path])).ok;
  viewImage = async ({ path }: { path: string }) =>
    imageOutputFromBytes(path, await this.box.read(path));

  async execCommand({ cmd, shell, workdir, tty, ...wait }: ExecCommandArgs) {
    const process = await this.box.spawn(shell ? [shell, "-c", cmd] : cmd, { cwd: workdir, pty: tty });
    if (!tty) process.closeInput();
    this.jobs.set(++this.lastId, new Job(process));
    return this.writeStdin({ ...wait, sessionId: this.lastId });
  }

  async writeStdin({ sessionId, chars, yieldTimeMs = 10_000, maxOutputTokens }: WriteStdinArgs) {
    const began = Date.now(), job = this.jobs.get(sessionId);
    if (!job) throw new Error(`there is no session ${sessionId}`);
    if (chars) await job.process.write(chars);
    const result = await Promise.race([job.ended, setTimeout(yieldTimeMs, null, { ref: false })]);
    if (result) this.jobs.delete(sessionId);
    const walls = result?.blocked.map(({ detail }) => `\nBlocked: ${detail}`) ?? [];
    const { text, originalTokenCount } = truncateOutput(job.unseen, maxOutputTokens ?? 10_000);
    job.unseen = "";
    return formatExecResponse({
      output: text + walls.join(""), originalTokenCount, wallTimeSeconds: elapsedSeconds(began),
      ...result ? { exitCode: result.exitCode } : { sessionId },
    });
  }

  createEditor(): Editor {
    const run = async (...words: string[]) => {
      const { ok, stderr } = await this.box.run(words);
      if (!ok) throw new Error(stderr);
    };
    return {
      createFile: ({ path, diff }) => this.box.write(path, applyDiff("", diff, "create")),
      deleteFile: ({ path }) => run("rm", "--", path),
      updateFile: async ({ path, diff, moveTo }) => {
        const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
        await this.box.write(path, applyDiff(decoder.decode(await this.box.read(path)), diff));
        if (moveTo)
          await run("sh", "-c", 'mkdir -p -- "$(dirname -- "$1")" && mv -T -- "$0" "$1"', path, moveTo);
      },
    };
  }
}
