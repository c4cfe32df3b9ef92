// A backend for deepagents, which builds all of an agent's file tools on these three methods.
//
//   const box = await Sandbox.open({ draft: "task", mergeOutput: true, maxOutput: "1M" });
//   const agent = createDeepAgent({ model, backend: new HutchBackend(box) });

import { BaseSandbox, type FileOperationError } from "deepagents";
import type { Sandbox } from "hutch";

const REASONS: Record<string, FileOperationError> = {
  ENOENT: "file_not_found",
  EISDIR: "is_directory",
  EACCES: "permission_denied",
  EPERM: "permission_denied",
  EROFS: "permission_denied",
  ENOTDIR: "invalid_path",
  EEXIST: "invalid_path",
  ELOOP: "invalid_path",
  ENAMETOOLONG: "invalid_path",
};

function reasonFor(error: unknown): FileOperationError {
  const reason = REASONS[(error as { code?: string }).code ?? ""];
  if (!reason) throw error;
  return reason;
}

export class HutchBackend extends BaseSandbox {
  readonly id: string;

  constructor(private readonly box: Sandbox) {
    super();
    this.id = box.name;
  }

  async execute(command: string) {
    const { stdout, stderr, status, message, exitCode, truncated } = await this.box.run(command);
    const ending = status === "exited" ? "" : `\n${message}`;
    return { output: stdout + stderr + ending, exitCode, truncated };
  }

  uploadFiles(files: [string, Uint8Array][]) {
    return Promise.all(files.map(([path, content]) => this.box.write(path, content).then(
      () => ({ path, error: null }),
      (error) => ({ path, error: reasonFor(error) }))));
  }

  downloadFiles(paths: string[]) {
    return Promise.all(paths.map((path) => this.box.read(path).then(
      (content) => ({ path, content, error: null }),
      (error) => ({ path, content: null, error: reasonFor(error) }))));
  }
}
