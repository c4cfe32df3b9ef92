"""Behind a company's set-up: its proxy, its certificate authority and its mirrors."""

import base64
import re
import shutil
import subprocess

import pytest

from network_world import LINK_LOCAL, PRIVATE, PUBLIC, resident

CURL = ("curl", "-sS", "--max-time", "60")
PASSWORD = "decoy/password"
ESCAPED = "decoy%2Fpassword"
AUTHORIZATION = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
SHOW_EVERYTHING = "env; cat /proc/[0-9]*/environ /etc/hutch/* ~/.npmrc 2>/dev/null; true"


@pytest.fixture
def me(user):
    with resident(user) as inhabitant:
        yield inhabitant


def show_stand_ins(text):
    return re.sub(r"//[0-9a-f:]{16}@", "//STAND-IN@", text)


def variables(me, *words, **more):
    lines = me.run(*words, "env", check=True, **more).stdout.splitlines()
    return dict(show_stand_ins(line).split("=", 1) for line in lines)


def test_the_callers_proxy_is_used_and_its_credentials_stay_outside(me):
    me.world.secure_site("a.test")
    del me.world.names["a.test"]
    proxy = me.world.company_proxy({"a.test:443": (PUBLIC, 443)}, AUTHORIZATION)
    url = f"http://me:{ESCAPED}@proxy.corp.test:{proxy.port}/"
    env = {"HTTPS_PROXY": url, "http_proxy": url, "CURL_CA_BUNDLE": me.world.authority}

    done = me.run("--allow-host=a.test", *CURL, "https://a.test/", "http://a.test/p",
                  "https://b.test/", env=env)
    assert done.stdout == "helloproxied" and "403" in done.stderr
    assert [head.split("\r\n")[0] for head in proxy.requests] == [
        "CONNECT a.test:443 HTTP/1.1", "GET http://a.test/p HTTP/1.1"]
    assert set(me.world.lookups) == {"proxy.corp.test"}

    seen = me.run("--allow-host=a.test", "--log", me.home / "log", "-c", SHOW_EVERYTHING,
                  env=env).stdout
    seen += me.hutch("explain", "--allow-host=a.test", env=env).stdout
    assert "HTTPS_PROXY" in seen and "decoy" not in seen + (me.home / "log").read_text()


def test_no_proxy_goes_direct_and_allows_nothing(me):
    me.world.site("a.direct.test", "b.direct.test")
    proxy = me.world.company_proxy({})
    done = me.run("--allow-host=a.direct.test", "--allow-host=a.test", *CURL,
                  "a.direct.test", "a.test", "b.direct.test",
                  env={"HTTP_PROXY": f"{PRIVATE}:{proxy.port}", "NO_PROXY": "x, .direct.test"})
    assert done.stdout.startswith("helloproxiedFrom hutch's proxy: b.direct.test:80 is not among")


def test_a_proxy_that_wants_a_password_is_named_in_the_notes(me):
    proxy = me.world.company_proxy({}, AUTHORIZATION)
    result = me.result("--allow-host=a.test", *CURL, "https://a.test/",
                       env={"HTTPS_PROXY": f"http://{PRIVATE}:{proxy.port}"})
    assert any("through the proxy in HTTPS_PROXY: it answered 407" in note
               for note in result["notes"])


@pytest.mark.parametrize("url", ["socks5://me:decoy@p.test:1", "http://me:decoy/x@p.test:1",
                                 "http://me:decoy@p.test:port"])
def test_a_proxy_that_cannot_be_used_is_an_error_without_its_password(me, url):
    done = me.run("--allow-host=a.test", "true", env={"HTTPS_PROXY": url})
    assert done.returncode == 125 and "HTTPS_PROXY" in done.stderr and "decoy" not in done.stderr
    assert me.run("true", env={"HTTPS_PROXY": url}).returncode == 0


def test_a_bundle_goes_inside_without_its_private_key(me):
    me.world.secure_site("a.test")
    key = (me.world.folder / "authority.key").read_text()
    bundle = me.write(me.home / "corp.pem", key + me.world.authority.read_text() + key)
    assert me.run("--allow-host=a.test", *CURL, "https://a.test/").returncode == 60
    done = me.run("--allow-host=a.test", "-c", "curl -sS https://a.test/; cat $CURL_CA_BUNDLE",
                  env={"CURL_CA_BUNDLE": bundle})
    assert done.stdout == "hello" + me.world.authority.read_text()
    assert "CURL_CA_BUNDLE" not in variables(me, env={"CURL_CA_BUNDLE": bundle})


def test_a_folder_of_certificates_goes_inside(me):
    me.world.secure_site("a.test")
    folder = me.write(me.home / "certs/other", "decoy").parent
    shutil.copy(me.world.authority, folder)
    subprocess.run(["openssl", "rehash", folder], check=True)
    fetch = "import urllib.request as u; print(u.urlopen('https://a.test/').read().decode())"
    done = me.run("--allow-host=a.test", "-c", f'python3 -c "{fetch}"; ls $SSL_CERT_DIR | wc -l',
                  env={"SSL_CERT_DIR": folder})
    assert done.stdout.split() == ["hello", "1"]


def test_variables_that_name_one_bundle_share_its_copy(me):
    bundle = me.write(me.home / "certs/corp.pem")
    seen = variables(me, "--allow-host=a.test",
                     env={"PIP_CERT": bundle, "SSL_CERT_FILE": bundle,
                          "SSL_CERT_DIR": bundle.parent})
    assert seen["PIP_CERT"] == seen["SSL_CERT_FILE"] == seen["SSL_CERT_DIR"] + "/corp.pem"


def test_a_bundle_that_is_missing_is_noted(me):
    result = me.result("--allow-host=a.test", "true", env={"SSL_CERT_FILE": me.home / "gone"})
    assert result["exit_code"] == 0 and any("SSL_CERT_FILE" in note for note in result["notes"])


def test_pips_indexes_are_passed_on_in_pips_order_without_credentials(me):
    (me.world.etc / "pip.conf").write_text(
        "[install]\nindex-url = https://me:decoy@install.test/simple?decoy\n"
        "[global]\ntrusted-host = old.test\n")
    me.write(me.home / ".config/pip/pip.conf",
             "[global]\nindex-url = https://global.test/\ntrusted_host: b.test\nextra-index-url =\n"
             "    https://decoy@a.test/\n#   https://c.test/\n    http://b.test:81/s\n")
    seen = variables(me, "-p", "install")
    assert {name: value for name, value in seen.items() if "INDEX" in name or "TRUST" in name} == {
        "PIP_INDEX_URL": "https://STAND-IN@install.test/simple", "PIP_TRUSTED_HOST": "b.test",
        "PIP_EXTRA_INDEX_URL": "https://STAND-IN@a.test/ http://b.test:81/s"}
    assert variables(me, "-p", "install", env={"PIP_INDEX_URL": "https://me:decoy@env.test"})[
        "PIP_INDEX_URL"] == "https://STAND-IN@env.test"
    assert "PIP_INDEX_URL" not in variables(me, "--allow-host=a.test")


def test_npms_registries_are_passed_on_without_credentials(me):
    me.write(me.home / ".npmrc",
             "registry=https://me:decoy@old.test/\nregistry = \"https://a.test/npm/\"\n"
             "@corp:registry=https://b.test/ ; decoy\n//a.test/npm/:_authToken=decoy\n")
    me.write("own/.npmrc", "registry=https://own.test/\n")
    me.write("own/package.json", "{}")
    done = me.run("-p", "install", "--ro=own/.npmrc", "-c",
                  "npm config get registry @corp:registry; "
                  "cd own; npm config get registry; " + SHOW_EVERYTHING)
    assert done.stdout.splitlines()[:3] == [
        "registry=https://a.test/npm/", "@corp:registry=https://b.test/", "https://own.test/"]
    assert "decoy" not in done.stdout + done.stderr


def test_an_npmrc_may_start_with_a_byte_order_mark(me):
    me.write(me.home / ".npmrc", "\ufeffregistry=https://a.test/\n")
    get = "npm", "config", "get", "registry"
    assert me.run("-p", "install", *get).stdout == me.outside(*get).stdout == "https://a.test/\n"


def test_the_mirrors_of_yarn_corepack_and_go_are_passed_on_without_credentials(me):
    me.world.site("a.test", "b.test", "c.test", address=PRIVATE)
    env = {"YARN_NPM_REGISTRY_SERVER": "http://me:decoy@a.test/npm",
           "COREPACK_NPM_REGISTRY": "http://b.test",
           "GOPROXY": "http://me:decoy@c.test/go|bare.test,direct"}
    seen = variables(me, "-p", "install", env=env)
    assert [seen[name] for name in env] == [
        "http://a.test/npm", "http://b.test", "http://c.test/go|https://bare.test,direct"]
    done = me.run("-p", "install", *CURL, "a.test", "b.test", "c.test", env=env)
    assert done.stdout == "hello" * 3


def test_the_indexes_in_uv_index_are_passed_on_with_their_names(me):
    me.world.site("a.test", "b.test", address=PRIVATE)
    env = {"UV_INDEX": "corp=http://me:decoy@a.test/simple http://b.test/a=b"}
    assert variables(me, "-p", "install", env=env)["UV_INDEX"] == (
        "corp=http://a.test/simple http://b.test/a=b")
    assert me.run("-p", "install", *CURL, "a.test", "b.test", env=env).stdout == "hello" * 2


def test_the_proxy_that_go_env_wrote_is_passed_on(me):
    me.write(me.home / ".config/go/env", "GOFLAGS=-v\nGOPROXY=https://me:decoy@a.test/go,direct\n")
    chosen = me.write(me.home / "chosen", "GOPROXY=https://b.test\n")
    seen = [variables(me, "-p", "install", env=env).get("GOPROXY")
            for env in ({}, {"GOENV": str(chosen)}, {"GOENV": "off"}, {"GOPROXY": "off"})]
    assert "decoy" not in seen[0] and seen[0].endswith("@a.test/go,direct")
    assert seen[1:] == ["https://b.test", None, "off"]


@pytest.mark.parametrize("path, text, variable", [
    (".config/uv/uv.toml", '[[index]]\nurl = "http://a.test"\n', "UV_DEFAULT_INDEX"),
    (".config/uv/uv.toml", '[pip]\nindex-url = "http://a.test"\n', "UV_INDEX"),
    (".yarnrc.yml", 'npmScopes:\n  corp:\n    npmRegistryServer: "http://a.test"\n',
     "YARN_NPM_REGISTRY_SERVER"),
    (".yarnrc.yml", 'npmRegistryServer: "http://a.test"\n', "YARN_NPM_REGISTRY_SERVER")])
def test_an_index_that_is_not_passed_on_gets_a_note(user, path, text, variable):
    user.write(user.home / path, "# " + text.replace("\n", "\n# "))
    assert user.result("-p", "install", "true")["notes"] == []
    user.write(user.home / path, text)
    [note] = user.result("-p", "install", "true")["notes"]
    assert path in note and variable in note
    assert user.result("-p", "install", "--env=UV_INDEX_A_USERNAME=me", "true")["notes"] == [note]
    assert user.result("-p", "install", "true", env={variable: "http://a.test"})["notes"] == []
    assert user.result("-p", "install", f"--env={variable}=http://a.test", "true")["notes"] == []


def test_an_index_may_be_named_from_the_project_or_the_home(user):
    user.write(user.home / "wheels/tiny.whl")
    env = {"UV_INDEX": "./wheels own=../more", "PIP_FIND_LINKS": "~/wheels"}
    result = user.result("-p", "install", "printenv", *env, env=env)
    assert result["stdout"] == f"./wheels own=../more\n{user.home}/wheels\n"
    assert f"--ro {user.home}/wheels." in result["notes"][0]
    done = user.run("-p", "install", "env", env={"UV_INDEX": ".me:decoy@a.test/simple"})
    assert done.returncode == 125 and "decoy" not in done.stdout + done.stderr


@pytest.mark.parametrize("variable, scheme", [("PIP_INDEX_URL", "file://"), ("PIP_FIND_LINKS", "")])
def test_an_index_in_a_folder_gets_the_flag_that_shows_it(user, variable, scheme):
    folder = user.write(user.home / "wheels/tiny.whl").parent
    env, look = {variable: f"{scheme}{folder}"}, ("-c", f"ls ${{{variable}#file://}}")
    assert f"--ro {folder}." in user.result("-p", "install", "true", env=env)["notes"][0]
    result = user.result("-p", "install", "--ro", folder, *look, env=env)
    assert (result["stdout"], result["notes"]) == ("tiny.whl\n", [])


def test_pip_stays_off_the_public_index_if_it_was_told_to(me):
    me.world.site("a.test", address=PRIVATE)
    me.write(me.home / ".config/pip/pip.conf",
             "[install]\nno-index = yes\nfind-links = wheels http://me:decoy@a.test/w\n")
    inside = variables(me, "-p", "install")
    assert (inside["PIP_NO_INDEX"], inside["PIP_FIND_LINKS"]) == ("yes", "wheels http://a.test/w")
    assert me.run("-p", "install", *CURL, "a.test").stdout == "hello"


def test_the_global_npmrc_gives_its_registry_and_not_its_token(me):
    folder = me.world.folder / "usr-local-etc"
    folder.mkdir(mode=0o755)
    (folder / "npmrc").write_text("registry=https://a.test/\n//a.test/:_authToken=decoy\n")
    me.world.mount(folder, "/usr/local/etc")
    show = ("-c", "cat /usr/local/etc/npmrc $npm_config_globalconfig")
    assert "decoy" in me.outside("cat", "/usr/local/etc/npmrc").stdout
    assert me.run("-p", "install", *show).stdout == (
        "registry=https://a.test/\n//a.test/:_authToken=${HUTCH_TOKEN_1}\n")


@pytest.mark.parametrize("host, address, reached", [
    ("mirror.test", PRIVATE, True), ("mirror.test", "127.0.0.1", True),
    ("localhost", "127.0.0.1", True), ("mirror.test", LINK_LOCAL, False),
    (LINK_LOCAL, LINK_LOCAL, False),
])
def test_a_mirror_may_be_private_on_its_own_port(me, host, address, reached):
    mirror, other = (me.world.site("mirror.test", address=address, port=p) for p in (3141, 3142))
    me.run("-p", "install", *CURL, f"{host}:3141", f"{host}:3142", f"{address}:3142",
           env={"PIP_INDEX_URL": f"http://{host}:3141/simple"})
    assert (mirror.connections, other.connections) == (reached, 0)


def test_the_workspace_chooses_no_mirror(me):
    site = me.world.site("a.test")
    config = me.write(".npmrc", "registry=http://a.test/\n")
    (me.home / ".npmrc").symlink_to(config)
    result = me.result("-p", "install", *CURL, "-f", "a.test")
    assert site.connections == 0 and any("No mirror was taken" in n for n in result["notes"])
    (me.home / ".npmrc").unlink()
    me.write(me.home / ".npmrc", config.read_text())
    assert me.run("-p", "install", *CURL, "a.test").stdout == "hello"


@pytest.mark.parametrize("url", ["https://${HOST}/", "https://me:12/decoy@a.test/", "decoy.test"])
def test_a_mirror_that_cannot_be_read_stops_the_run(me, url):
    me.write(me.home / ".npmrc", f"registry={url}\n")
    done = me.run("-p", "install", "true")
    assert done.returncode == 125 and ".npmrc" in done.stderr and "decoy" not in done.stderr
    assert me.run("-p", "install", "--mirrors=no", "true").returncode == 0


@pytest.mark.parametrize("more", [0, 1])
@pytest.mark.parametrize("name, limit", [
    ("bundle.pem", 16 << 20), (".ssh/config", 16 << 20), (".ssh/known_hosts", 16 << 20),
    (".pip/pip.conf", 1 << 20), (".npmrc", 1 << 20), (".netrc", 1 << 20)])
def test_how_large_a_file_of_settings_can_be(user, name, limit, more):
    path = user.write(user.home / name, "#" * (limit + more))
    done = user.run("--mirrors", "--allow-host=a.test:22", "true",
                    env={"SSL_CERT_FILE": path if name == "bundle.pem" else None})
    assert (done.returncode, f"{path}: File too large" in done.stderr) == (125 * more, more)
