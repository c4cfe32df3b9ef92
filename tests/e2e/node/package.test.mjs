// The Node package. test_node.py runs this in a project that has it installed from its tarball.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { afterEach, beforeEach, test } from "node:test";

import { ConflictError, HutchError, run, runPython, Sandbox, SetupError } from "hutch";

const top = process.cwd();
const children = () => fs.readFileSync(`/proc/self/task/${process.pid}/children`, "utf8");
const boxes = [];

async function open(options) {
  boxes.push(await Sandbox.open(options));
  return boxes.at(-1);
}

beforeEach(() => process.chdir(fs.mkdtempSync(`${top}/project-`)));
afterEach(async () => {
  await Promise.all(boxes.splice(0).map((box) => box.close()));
  assert.equal(children(), "");
});

test("one command", async () => {
  const result = await run("cat; echo $A >&2; exit 3", { input: "in", env: { A: "a b" } });
  assert.deepEqual([result.stdout, result.stderr, result.exitCode, result.ok], ["in", "a b\n", 3, false]);
  assert.ok(result.usage.peakMemoryBytes > 0);
  assert.equal((await run(["echo", "$HOME"])).stdout, "$HOME\n");
  assert.ok((await run("sleep 99", { timeout: 0.1 })).timedOut);
  assert.equal((await runPython(`print(input()) # ${"é".repeat(99999)}`, { input: "x" })).stdout, "x\n");
  await assert.rejects(run("sleep 99", { signal: AbortSignal.timeout(100) }), { name: "TimeoutError" });
});

test("options are those of the command, in either spelling", async () => {
  for (const options of [{ openFiles: 77 }, { open_files: 77 }])
    assert.equal((await run("ulimit -n", options)).stdout, "77\n");
  for (const start of [(options) => run("true", options), open]) {
    await assert.rejects(start({ memroy: "1G" }), (error) =>
      error instanceof SetupError && error.message.includes("--memory"));
    for (const cwd of ["/nonexistent", "/etc/passwd"])
      await assert.rejects(start({ cwd }), { name: "SetupError", message: /no such directory/ });
    await assert.rejects(start({ env: { A: "x".repeat(128 << 10) } }),
                         { name: "SetupError", message: /too long/ });
    await assert.rejects(start({ memory: {} }), TypeError);
    await assert.rejects(start({ env: { "A=B": "C" } }), TypeError);
  }
  await assert.rejects((await open()).run("true", { memory: "1M" }), TypeError);
});

test("input of the wrong type starts nothing", async () => {
  const box = await open(), wrong = { name: "TypeError", message: /input must be/ };
  for (const input of [7, { a: 1 }, new ArrayBuffer(1)]) {
    await assert.rejects(run("cat > file", { input, timeout: 5 }), wrong);
    await assert.rejects(box.run("cat > file", { input, maxOutput: 9 }), wrong);
  }
  assert.ok(!fs.existsSync("file"));
});

test("a timeout that is not a number is refused", async () => {
  const box = await open();
  for (const timeout of [NaN, -Infinity]) {
    await assert.rejects(box.run("true", { timeout }), /timeout/);
    await assert.rejects(box.runPython("", { timeout }), /timeout/);
  }
  assert.ok((await box.run("true", { timeout: Infinity })).ok);
});

test("a planted link does not choose the workspace", async () => {
  const here = process.cwd(), { PWD = top } = process.env;
  assert.ok((await run(["ln", "-s", fs.mkdtempSync(`${top}/private-`), "web"])).ok);
  await assert.rejects(open({ cwd: "web" }), /could have put it/);
  process.chdir(process.env.PWD = `${here}/web`);
  await assert.rejects(open().finally(() => process.env.PWD = PWD), /could have put it/);
  await open();
});

test("calls share a sandbox, and their data is whole", async () => {
  const box = await open(), data = randomBytes(7 << 20);
  await box.run("mkfifo /tmp/meet");
  const [met] = await Promise.all([box.run(["cat", "meet"], { cwd: "/tmp" }), box.run("echo hi >/tmp/meet")]);
  assert.equal(met.stdout, "hi\n");
  assert.equal((await box.run(["echo", "it's $A\u2028"])).stdout, "it's $A\u2028\n");
  assert.equal((await box.run("cat", { input: "é\ud800" })).stdout, "é\ufffd");
  for (const input of [data.subarray(1, 9), data])
    assert.equal((await box.run("md5sum", { input })).stdout, String(execFileSync("md5sum", { input })));
  assert.equal((await box.run("seq 300000")).stdout.length, 1988895);
  assert.ok((await box.run("seq 9999", { maxOutput: 100 })).truncated);
  await assert.rejects(box.run("true", { maxOutput: 0 }), SetupError);
  assert.equal((await box.run("echo $A", { env: { A: 1 } })).stdout, "1\n");
  assert.equal((await box.runPython("print(6 * 7)")).stdout, "42\n");
  assert.ok((await box.runPython("#".repeat(31 << 20))).ok);
  await assert.rejects(box.runPython("#".repeat(32 << 20)), /at most 32 MiB/);
  await box.close();
  await assert.rejects(box.run("true"), /closed/);
  await assert.rejects(box.read("file"), /closed/);
});

test("a listener hears output as it comes, and can end the command", async () => {
  const box = await open({ mergeOutput: true }), stop = new AbortController();
  let heard = "";
  const result = await box.run("echo a; echo b >&2; echo c", { onOutput: (text) => heard += text });
  assert.deepEqual([heard, result.stdout], ["a\nb\nc\n", "a\nb\nc\n"]);
  await assert.rejects(box.run("echo; sleep 99", { onOutput: () => null.member }), TypeError);
  await assert.rejects(box.run("echo; sleep 99", { onOutput: () => stop.abort(), signal: stop.signal }),
                       { name: "AbortError" });
  await assert.rejects(box.run("sleep 99", { signal: AbortSignal.timeout(100) }), { name: "TimeoutError" });
  assert.ok((await box.run("while grep -qs '^sleep' /proc/*/comm; do :; done", { timeout: 30 })).ok);
});

test("files", async () => {
  fs.writeFileSync(".env", "KEY=1");
  const box = await open({ draft: "task" });
  for (const [name, data] of [["-", Buffer.of()], ["-a/b c\n$(d)", Buffer.of(255, 0)], ["big", randomBytes(5e6)]]) {
    await box.write(name, data);
    assert.ok(data.equals(await box.read(name)) && !fs.existsSync(name));
  }
  await assert.rejects(box.write("big", 7), TypeError);
  await assert.rejects(box.read("missing"), { code: "ENOENT", path: "missing" });
  await assert.rejects(box.read("/tmp"), { code: "EISDIR" });
  await assert.rejects(box.read(".env"), { code: "EACCES" });
  await assert.rejects(box.read("/dev/zero"), /regular/);
  await assert.rejects(box.write("/usr/x", Buffer.alloc(1 << 22)), { code: /EROFS|EACCES/ });
});

test("folders", async () => {
  fs.mkdirSync("from/sub", { recursive: true });
  fs.writeFileSync("from/sub/tool", "echo ran", { mode: 0o755 });
  fs.writeFileSync("from/big", randomBytes(3e6));
  const box = await open();
  await box.upload("from", "/tmp/in");
  await box.upload("from/sub/tool", "/tmp/in/copy");
  assert.equal((await box.run("cd /tmp/in; ln -s /tmp/in/copy link; ./copy")).stdout, "ran\n");
  await box.download("/tmp/in", "back");
  await box.download("/tmp/in/link", "one");
  assert.ok(fs.lstatSync("back/link").isFile() && fs.statSync("back/sub/tool").mode & 0o100);
  assert.ok(fs.readFileSync("back/big").equals(fs.readFileSync("from/big")));
  assert.equal(fs.readFileSync("one", "utf8"), "echo ran");
  await assert.rejects(box.upload("from", "/usr/in"), { code: /EROFS|EACCES/ });
  await box.run("mkfifo /tmp/in/pipe");
  await assert.rejects(box.download("/tmp/in", "no"), /pipe/);
  await assert.rejects(box.download("/tmp/missing", "no"), { code: "ENOENT" });
  assert.deepEqual(fs.readdirSync("."), ["back", "from", "one"]);
});

test("an error on the host names the path that was given", async () => {
  fs.mkdirSync("full/sub", { recursive: true });
  const box = await open(), error = (code, path) => ({ name: "HutchError", code, path });
  await assert.rejects(box.upload("missing", "/tmp/in"), error("ENOENT", "missing"));
  await assert.rejects(box.download("/etc/passwd", "full"), error("EISDIR", "full"));
  await assert.rejects(box.download("full/sub", "full"), error("ENOTEMPTY", "full"));
  await assert.rejects(box.download("missing", "out"), error("ENOENT", "missing"));
});

test("a write that asks to append replaces nothing", async () => {
  fs.writeFileSync("log", "one");
  await assert.rejects((await open()).write("log", "two", { flag: "a" }), TypeError);
  assert.equal(fs.readFileSync("log", "utf8"), "one");
});

test("a file that is uploaded onto itself stays whole", async () => {
  const box = await open(), data = randomBytes(1 << 20);
  fs.writeFileSync("big", data);
  fs.writeFileSync("longer", Buffer.alloc(data.length + 1));
  for (const name of ["big", "longer"]) {
    await box.upload("big", name);
    assert.ok(fs.readFileSync(name).equals(data));
  }
});

test("a download takes read-only folders and leaves itself out", async () => {
  const box = await open();
  await box.run("mkdir sub /tmp/odd; echo x > sub/file; mkfifo /tmp/odd/pipe; chmod 555 sub /tmp/odd");
  await assert.rejects(box.download("/tmp/odd", "no"), /neither/);
  await box.download(".", "all");
  assert.deepEqual(fs.readdirSync("all", { recursive: true }), ["sub", "sub/file"]);
});

test("a transfer that is cut short is an error", async () => {
  fs.mkdirSync("bin");
  for (const tool of ["cat", "tar"]) fs.writeFileSync(`bin/${tool}`, "echo half; kill -9 $$", { mode: 0o755 });
  const box = await open({ path: "bin" });
  await assert.rejects(box.read("/etc/passwd"), HutchError);
  await assert.rejects(box.download("/etc/passwd", "out"), HutchError);
  fs.unlinkSync("bin/cat");
  await assert.rejects(box.download("/tmp", "out"), HutchError);
  assert.deepEqual(fs.readdirSync("."), ["bin"]);
});

test("a process has streams or a terminal, and ends with the sandbox", async () => {
  const box = await open(), cat = await box.spawn("cat; echo end >&2"), lines = [];
  await cat.write(Buffer.of(255));
  assert.deepEqual(await cat.stdout.read(), Buffer.of(255));
  await cat.write("a\n\nb");
  cat.closeInput();
  for await (const line of cat.stdout) lines.push(line);
  assert.deepEqual([lines, (await cat.wait()).stderr], [["a\n", "\n", "b"], "end\n"]);
  await assert.rejects(cat.write("late"), /closed/);

  const asker = await box.spawn("stty size; read x </dev/tty; echo got $x", { pty: true });
  for await (const line of asker.stdout) {
    assert.equal(line, "24 80\r\n");
    break;
  }
  await asker.write("yes\n");
  assert.equal((await asker.wait()).stdout, "yes\r\ngot yes\r\n");

  const flood = await box.spawn("head -c 70M /dev/zero");
  assert.ok((await flood.wait()).truncated);
  await assert.rejects(flood.stdout.read(), /dropped/);
  const early = await box.spawn("sleep 99");
  await early.kill();
  assert.equal((await early.wait()).status, "cancelled");
  const server = await box.spawn("trap 'echo tidy; exit' TERM; echo; sleep 99 & wait");
  await server.stdout.read();
  await box.close();
  assert.equal((await server.wait()).stdout, "tidy\n");
});

test("checkpoints, forks and connections", async () => {
  const box = await open({ draft: "task" });
  await box.write("file", "one\n");
  const mark = await box.checkpoint(), other = await box.fork("other");
  boxes.push(other);
  await box.write("file", "two\n");
  assert.equal(String(await other.read("file")), "one\n");
  await box.restore(mark);

  const joined = await Sandbox.connect(box.name);
  assert.equal((await joined.runPython("print(open('file').read())")).stdout, "one\n\n");
  assert.match(await joined.diff(), /\+one/);
  await joined.close();
  assert.ok((await box.run("true")).ok && !fs.existsSync("file"));
  const { applied, notUndoable } = await box.apply();
  assert.deepEqual([applied, notUndoable], [["file"], []]);
  await assert.rejects(Sandbox.connect(box.name), SetupError);
  await assert.rejects(box.restore(mark), HutchError);

  await other.write("file", "three\n");
  await assert.rejects(other.apply(), (error) => error instanceof ConflictError && error.paths[0] === "file");
  await other.discard();
});

test("a patch that is not UTF-8 applies", async () => {
  const box = await open({ draft: "task" }), latin = Buffer.from("caf\xe9\n", "latin1");
  await box.write("menu", "replaced", "utf8");
  await box.write("menu", latin, { flag: undefined });
  assert.match(await box.diff(), /\+caf\uFFFD/);
  execFileSync("git", ["apply"], { input: await box.patch() });
  assert.deepEqual(fs.readFileSync("menu"), latin);
});

test("a checkpoint that close overtakes is dropped", async () => {
  const box = await open({ draft: "task" }), joined = await Sandbox.connect(box.name);
  await Promise.all([assert.rejects(joined.checkpoint(), /closed/), joined.close()]);
  const program = join(createRequire(import.meta.url).resolve("hutch"), "../../bin/hutch");
  const listed = String(execFileSync(program, ["draft", "list"]));
  assert.ok(listed.includes("task") && !listed.includes("mark-"));
});

test("a mistake in the options of apply leaves the sandbox open", async () => {
  const box = await open({ draft: "task" });
  await box.run("touch a b ab");
  await assert.rejects(box.diff({ paths: "ab" }), TypeError);
  for (const options of [{ paths: "ab" }, { forse: true }, { stat: true }, ["ab"]])
    await assert.rejects(box.apply(options), TypeError);
  assert.ok((await box.run("true")).ok);
  assert.deepEqual((await box.apply({ paths: ["ab"], force: true })).applied, ["ab"]);
});

test("a model's calls", async () => {
  const box = await open(), picture = Buffer.from("\x89PNG\r\n\x1a\n" + "\0".repeat(20), "latin1");
  const warnings = [];
  box.onWarning = (text) => warnings.push(text);
  const use = (name, input) => box.dispatch({ type: "tool_use", id: "1", name, input });
  assert.equal((await box.tools("openai"))[0].function.name, "run_shell");
  assert.ok((await use("run_shell", { command: "git init; seq 99999" })).content.length < 9000);
  await box.write("plot.png", picture);
  assert.equal((await use("read_file", { path: "plot.png" })).content[0].source.data, picture.toString("base64"));
  for (const input of ["{", [], { command: 1e300 }, { "\0": { a: { b: 1 } } }])
    assert.ok((await use("run_shell", input)).is_error);
  const call = { type: "function_call", call_id: "2", name: "run_shell", arguments: '{"command": "echo hi"}' };
  assert.match((await box.dispatch(call)).output, /hi/);
  await box.close();
  assert.match(warnings.join(), /\.git is new/);
});

test("a reply that no string can hold fails its own call alone", async () => {
  const box = await open(), flood = "head -c 43M /dev/zero | tr '\\0' '\\1'";
  await assert.rejects(box.run(`${flood}; ${flood} >&2`), /pass maxOutput/);
  assert.ok((await box.run("true")).ok);
});

test("running out of descriptors is a SetupError", () => {
  const program = `import { run } from "hutch";
    const all = await Promise.allSettled(Array.from({ length: 30 }, () => run("true")));
    console.log(all.at(-1).reason.name)`;
  assert.equal(String(execFileSync("prlimit", ["--nofile=50", process.execPath, "--input-type=module", "-e", program])),
               "SetupError\n");
});

test("a sandbox that is never closed lets the program end", () => {
  const program = 'import { Sandbox } from "hutch"; console.log((await new Sandbox().run("echo hi")).stdout)';
  assert.equal(String(execFileSync(process.execPath, ["--input-type=module", "-e", program], { timeout: 60_000 })),
               "hi\n\n");
});
