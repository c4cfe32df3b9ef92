import { constants } from "node:buffer";
import type { Readable } from "node:stream";

/**
 * Calls `take` with each whole line, or with the start of one that no string can hold.
 * node:readline would also end one at U+2028.
 */
export function onLines(stream: Readable, take: (line: string, isWhole: boolean) => void): void {
  let pieces: string[] = [];
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    const [first = "", ...others] = chunk.split("\n");
    pieces.push(first);
    for (const start of others) {
      const size = pieces.reduce((sum, { length }) => sum + length, 0);
      const fits = size <= constants.MAX_STRING_LENGTH;
      take((fits ? pieces : pieces.slice(0, 64)).join(""), fits);
      pieces = [start];
    }
  });
}
