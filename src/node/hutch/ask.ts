/** Puts the questions of --ask to a function. */

import type { Duplex } from "node:stream";
import { inspect } from "node:util";

import { onLines } from "./lines.js";

/** The sandbox wants to connect to a host that is not allowed. */
export interface Question {
  host: string;
  port: number;
  text: string;
}

/** `true` means once, and `false` no. */
export type Answer = "once" | "sandbox" | "never" | "no" | boolean | undefined;
export type Asker = (question: Question) => Answer | Promise<Answer>;

const ANSWERS: unknown[] = ["once", "sandbox", "never", "no"];

async function answer(ask: Asker, question: Question): Promise<unknown> {
  try {
    const given: unknown = await ask(question) ?? false;
    if (typeof given === "boolean") return given ? "once" : "no";
    if (ANSWERS.includes(given)) return given;
    throw new TypeError(`it gave ${inspect(given)}, not a boolean or one of ${ANSWERS.join(", ")}`);
  } catch (error) {
    process.emitWarning("ask failed, so the answer is no", { type: "hutch", detail: inspect(error) });
    return "no";
  }
}

export function serveQuestions(line: Duplex, ask: Asker): void {
  onLines(line, (json) => {
    const { id, host, port, text } = JSON.parse(json) as Question & { id?: number };
    if (id === undefined) return;
    void answer(ask, { host, port, text })
      .then((given) => line.write(JSON.stringify({ id, answer: given }) + "\n"));
  });
}
