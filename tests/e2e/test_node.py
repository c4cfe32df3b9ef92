"""The Node package, as installed from its tarball. Its own tests are in node/."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

import images
import npm
from harness import BUILD, REPOSITORY, TOOLS
from installed import assert_works
from network_world import resident

# The mark is for the compiler. One worker takes them all, so that the package is packed once.
pytestmark = [pytest.mark.download, pytest.mark.xdist_group("node")]

HERE = Path(__file__).parent / "node"
packed, node = npm.packed, npm.node


def passed(report):
    assert re.search(r"^# fail 0$", report, re.M)
    return int(re.search(r"^# pass (\d+)$", report, re.M).group(1))


def compile_strictly(folder, *sources):
    subprocess.run([REPOSITORY / "scripts/node/run", "tsc", "--strict", "--skipLibCheck",
                    "--module", "nodenext", "--target", "es2022", "--types", "node", "--typeRoots",
                    REPOSITORY / "scripts/node/node_modules/@types", *sources],
                   cwd=folder, check=True)


def test_the_package(user, node):
    tests = user.write("package.test.mjs", (HERE / "package.test.mjs").read_text())
    assert passed(node("--test-reporter=tap", tests)) == tests.read_text().count("\ntest(")


def test_it_brings_every_program_and_their_licences(user, packed):
    package = packed / "node_modules/hutch"
    built = {path.name for path in BUILD.glob("hutch-*") if not path.is_symlink()}
    assert {path.name for path in package.glob("bin/*")} == {"hutch", *built}
    assert [path.name for path in packed.glob("node_modules/[a-z]*")] == ["hutch"]
    assert "GNU LESSER" in (package / "licenses/LGPL-2.1.txt").read_text()
    assert_works(user, packed / "node_modules/.bin/hutch")


def test_the_manuals_typescript_compiles_and_runs(user, node):
    user.write("Makefile", "test:\n\ttouch tested\n")
    blocks = re.findall(r"```ts\n(.*?)```", (REPOSITORY / "docs/node.md").read_text(), re.S)
    user.write("manual.mts", "\n".join(blocks))
    compile_strictly(user.project, "manual.mts")
    node("manual.mjs")
    assert (user.project / "tested").exists()


def test_the_types_ask_for_what_they_need(user, node):
    (user.project / "node_modules").mkdir()
    (user.project / "node_modules/@types").symlink_to(
        REPOSITORY / "scripts/node/node_modules/@types")
    user.write("first.mts", """
        import { Sandbox } from "hutch";

        await using box = await Sandbox.open();
        (await box.read("file")).readUInt8(0);
    """)
    subprocess.run([REPOSITORY / "scripts/node/run", "tsc", "--strict", "--noEmit", "--module",
                    "nodenext", "--target", "es2022", "first.mts"],
                   cwd=user.project, check=True)


def test_the_draft_of_a_folder_in_an_image(user, node):
    images.pull(user, "task", images.entry("testbed/answer", "41\n"))
    assert "-41\n+42\n" in node("--input-type=module", "-e", """
        import { Sandbox } from "hutch";

        const box = await Sandbox.open({ image: "task", workspace: ":/testbed", draft: "fix" });
        await box.run("echo 42 > answer");
        console.log(await box.diff());
        await box.discard();
    """)


@pytest.mark.slow
def test_a_read_takes_up_to_1_gib(node):
    node("--input-type=module", "-e", """
        import assert from "node:assert/strict";
        import fs from "node:fs";
        import { Sandbox } from "hutch";

        const box = await Sandbox.open({ timeout: "none" });
        fs.writeFileSync("sparse", "");
        fs.truncateSync("sparse", 2 ** 30 + 1);
        await assert.rejects(box.read("sparse"), { code: "EFBIG", message: /use download/ });
        fs.truncateSync("sparse", 2 ** 30 - 1);
        fs.appendFileSync("sparse", "!");
        const bytes = await box.read("sparse");
        assert.deepEqual([bytes.length, bytes.at(-1)], [2 ** 30, 33]);
        await box.close();
    """)


def test_a_function_answers_questions(user, node):
    with resident(user) as me:
        me.world.site("one.test")
        node("--input-type=module", "-e", """
            import assert from "node:assert/strict";
            import { run, Sandbox, SetupError } from "hutch";

            const fetch = "curl -s -o /dev/null -w '%{http_code} ' http://one.test/;";
            const answers = [false, "maybe", true, "sandbox", "once"], warnings = [];
            const ask = async ({ host, port }) => host + port === "one.test80" && answers.shift();
            process.on("warning", (warning) => warnings.push(warning.detail));
            assert.equal((await run(fetch.repeat(3), { ask })).stdout, "403 403 200 ");
            assert.match(warnings.join(), /maybe/);

            const box = await Sandbox.open({ ask });
            assert.equal((await box.run(fetch.repeat(2), { onOutput() {} })).stdout, "200 200 ");
            const plain = await Sandbox.open();
            await assert.rejects(Sandbox.connect(plain.name, { ask }), SetupError);
            const joined = await Sandbox.connect((await Sandbox.open({ ask: true })).name, { ask });
            assert.equal((await joined.run(fetch)).stdout, "200 ");
        """, who=me)


@pytest.mark.slow
def test_the_adapters_under_their_libraries(user, node):
    if not (TOOLS / "bin/node").exists():
        pytest.skip("the libraries need Node.js 22; scripts/install-tools installs one")
    source = npm.installed_from(HERE / "adapters")
    # The checkout may be closed to the user. Hard links cost less than a copy.
    if subprocess.run(["cp", "-al", source / "node_modules", user.project],
                      stderr=subprocess.DEVNULL).returncode:
        subprocess.run(["cp", "-a", source / "node_modules", user.project], check=True)
    examples = list(REPOSITORY.glob("examples/*.ts"))
    for file in *examples, source / "package.json", source / "adapters.test.mjs":
        shutil.copy(file, user.project)
    compile_strictly(user.project, *(file.name for file in examples))
    assert passed(node("--test-reporter=tap", "adapters.test.mjs", program=TOOLS / "bin/node")) == 2
