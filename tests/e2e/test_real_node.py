"""The package managers and tools of Node.js, against a registry in the test's own network."""

import base64
import hashlib
import json

import pytest

from harness import TOOLS
from network_world import PRIVATE, resident
from test_network_install import tarball

pytestmark = pytest.mark.slow


def publish(pages, name, files, **manifest):
    manifest = {"name": name, "version": "1.0.0", **manifest}
    packed = tarball("package", {"package.json": json.dumps(manifest), **files})
    path = f"/{name}/-/{name}-{manifest['version']}.tgz"
    manifest["dist"] = {
        "tarball": f"https://registry.npmjs.org{path}", "shasum": hashlib.sha1(packed).hexdigest(),
        "integrity": "sha512-" + base64.b64encode(hashlib.sha512(packed).digest()).decode()}
    pages[path] = packed
    pages[f"/{name}"] = json.dumps({
        "name": name, "dist-tags": {"latest": manifest["version"]},
        "time": {manifest["version"]: "2020-01-01T00:00:00Z"},
        "versions": {manifest["version"]: manifest}}).encode()
    return hashlib.sha512(packed).hexdigest()


@pytest.fixture
def me(user):
    """Someone whose project needs the package `answer`. The registry has `other` too."""
    with resident(user) as me:
        me.pages = {}
        for name in "answer", "other":
            publish(me.pages, name, {"index.js": f"console.log('{name} is 42')"})
        me.world.secure_site("registry.npmjs.org", "registry.yarnpkg.com", pages=me.pages)
        me.env.update(NODE_EXTRA_CA_CERTS=me.world.authority, SSL_CERT_FILE=me.world.authority)
        me.write("package.json", json.dumps({"name": "it", "dependencies": {"answer": "1.0.0"},
                                             "scripts": {"test": "node -r answer -e 0"}}))
        yield me


WORKS = (r"^answer is 42", (0, ["answer is 42"]))


def snapshot(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def test_npm_installs_offline_from_what_an_earlier_run_fetched(me):
    me.need("npm")
    me.run("--allow-host", "registry.npmjs.org", "npm", "install", "--no-audit", check=True)
    assert me.both("npm ci --offline && npm test", WORKS[0], clean="npm ci --no-audit") == WORKS[1]
    assert "ENOTCACHED" in me.run("--cache", "fresh", "npm", "ci", "--offline").stderr


def need_yarn(me):
    if not (TOOLS / "bin/yarn").exists():
        pytest.skip("Yarn 4 is not installed; scripts/test installs it with micromamba")
    me.env["PATH"] = f"{TOOLS}/bin:{me.env['PATH']}"  # before any Yarn 1


def test_yarn_keeps_a_node_modules_that_the_users_own_settings_ask_for(me):
    need_yarn(me)
    me.write(me.home / ".yarnrc.yml",
             "enableTelemetry: false\nnodeLinker: node-modules\nnpmAuthToken: decoy\n")
    me.shell("yarn")
    done = me.run("-c", "yarn && node -r answer -e 0 && cat ~/.yarnrc.yml", check=True)
    assert "decoy" not in done.stdout


def test_yarn_uses_a_private_registry_once_its_variable_is_set_as_the_note_says(me):
    need_yarn(me)
    pages = {}
    publish(pages, "answer", {"index.js": "console.log('private')"})
    pages["/answer"] = pages["/answer"].replace(b"registry.npmjs.org", b"npm.corp.test")
    me.world.secure_site("npm.corp.test", address=PRIVATE, pages=pages)
    me.write(me.home / ".yarnrc.yml",
             'enableTelemetry: false\nnpmRegistryServer: "https://npm.corp.test"\n')
    assert "YARN_NPM_REGISTRY_SERVER" in me.result("-p", "install", "true")["notes"][0]
    me.run("-p", "install", "yarn", env={"YARN_NPM_REGISTRY_SERVER": "https://npm.corp.test"},
           check=True)
    assert me.run("yarn", "test").stdout == "private\n"


@pytest.mark.parametrize("first", ["inside", "outside"])
def test_yarn_in_two_phases(me, first):
    need_yarn(me)
    me.write(".yarnrc.yml", "enableTelemetry: false\n")
    me.outside(*([me.binary, "run", "-p", "install"] if first == "inside" else []), "yarn",
               check=True)
    assert (me.home / ".yarn").exists() == (first == "outside")
    assert me.both("yarn install --immutable && yarn test", WORKS[0]) == WORKS[1]

    before = snapshot(me.home / ".yarn")
    me.run("-p", "install", "yarn", "add", "other", check=True)
    assert me.run("yarn", "node", "-r", "answer", "-r", "other", "-e", "0").stdout.count("42") == 2
    assert snapshot(me.home / ".yarn") == before


@pytest.mark.parametrize("layout", ["usual", "on the PATH", "store elsewhere"])
def test_pnpm_goes_on_from_an_install_outside(me, layout):
    home = me.home / ".local/share/pnpm"
    pnpm = me.need("pnpm")
    if layout == "on the PATH":
        me.shell(f"mkdir -p {home}; cp -L {pnpm} {home}")
        me.env.update(PATH=f"{home}:{me.env['PATH']}", PNPM_HOME=home)
    if layout == "store elsewhere":
        me.write(me.home / ".config/pnpm/config.yaml", f"storeDir: {me.base}/disk/.pnpm-store\n")
    me.shell("pnpm install && touch node_modules/mine")
    before = snapshot(home)
    done = me.run("-c", "CI=1 pnpm install --offline && pnpm test && pnpm store path")
    assert done.stdout.endswith("answer is 42\n" + me.shell("pnpm store path").stdout), done.stderr
    me.run("-p", "install", "pnpm", "add", "other", check=True)
    assert (me.project / "node_modules/mine").exists()
    if layout != "store elsewhere":
        me.run("-c", "rm -r node_modules && pnpm install --offline && pnpm test", check=True)
        assert snapshot(home) == before
    me.shell("pnpm remove other")


@pytest.mark.parametrize("flags", ["-p install", "--allow-host registry.npmjs.org"])
def test_pnpm_goes_on_from_an_install_inside(me, flags):
    me.need("pnpm")
    me.run(*flags.split(), "pnpm", "install", check=True)
    me.run("-c", "rm -r node_modules && pnpm install --offline && pnpm test", check=True)
    assert not (me.home / ".local/share/pnpm").exists()
    me.shell("pnpm add other && pnpm test")


@pytest.mark.parametrize("first", ["inside", "outside"])
def test_corepack_runs_offline_what_it_has_fetched(me, first):
    me.need("corepack")
    script = "console.log('answer is 42')"
    digest = publish(me.pages, "pnpm", {"bin/pnpm.cjs": script}, version="9.0.0",
                     bin={"pnpm": "bin/pnpm.cjs"})
    me.write("package.json", json.dumps({"packageManager": f"pnpm@9.0.0+sha512.{digest}"}))
    me.outside(*([me.binary, "run", "-p", "install"] if first == "inside" else []),
               "corepack", "pnpm", check=True)
    assert me.both("corepack pnpm", WORKS[0]) == WORKS[1]


def test_vite_builds_and_serves(user):
    user.need("vite")
    user.write("index.html", '<script type="module" src="/main.js"></script>')
    user.write("main.js", "import './style.css'; document.title = `answer is ${6 * 7}`")
    user.write("style.css", "body { color: red }")
    user.write("serve.mjs", f"""
import {{ createServer }} from '{TOOLS}/lib/node_modules/vite/dist/node/index.js';
const server = await createServer({{ server: {{ host: '127.0.0.1', port: 0 }} }});
await new Promise(ready => server.httpServer.listen(0, '127.0.0.1', ready));
const reply = await fetch(`http://127.0.0.1:${{server.httpServer.address().port}}/main.js`);
console.log('served', reply.status);
await server.close();""")
    code, found = user.both(f"vite build && sha256sum dist/assets/* && {TOOLS}/bin/node serve.mjs",
                            r"^\w{64} .*|^served.*", clean="rm -r dist")
    assert code == 0 and len(found) == 3 and found[2] == "served 200"


def test_playwright_drives_chromium_from_its_own_folder_of_browsers(me):
    chromium, node = me.need("chromium"), TOOLS / "bin/node"
    me.need("playwright-core")
    library = f"require('{TOOLS}/lib/node_modules/playwright-core').chromium"
    # Playwright's own build cannot be fetched by a test, so Debian's goes where that would be.
    place = me.outside(node, "-p", f"{library}.executablePath()", check=True).stdout.strip()
    me.write(place, f'#!/bin/sh\nexec {chromium} "$@"\n', 0o755)
    me.write("it.cjs", f"""(async () => {{
const server = require('http').createServer((_, reply) => reply.end(
  '<!DOCTYPE html><button onclick="this.textContent = `answer is ${{6 * 7}}`">ask</button>'));
await new Promise(ready => server.listen(0, '127.0.0.1', ready));
const browser = await {library}.launch({{ channel: 'chromium' }}), page = await browser.newPage();
await page.goto(`http://127.0.0.1:${{server.address().port}}`);
await page.click('button');
await page.screenshot({{ path: 'page.png' }});
console.log(await page.textContent('button'));
await browser.close(); server.close();
}})()""")
    script = f"{node} it.cjs && test -s page.png"
    assert me.both(script, WORKS[0], clean="rm -f page.png") == WORKS[1]
