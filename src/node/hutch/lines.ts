import type { Readable } from "node:stream";

/** Calls `take` with each whole line. node:readline would also end one at U+2028. */
export function onLines(stream: Readable, take: (line: string) => void): void {
  let pieces: string[] = [];
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    const [first = "", ...others] = chunk.split("\n");
    pieces.push(first);
    for (const start of others) {
      take(pieces.join(""));
      pieces = [start];
    }
  });
}
