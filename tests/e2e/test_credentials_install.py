"""-p install lends the user's own tokens to real package managers, for fetching only."""

import base64
import json
import shutil

import pytest

from key_world import CURL, KEY, SHOW_EVERYTHING, basic, key_holder, sent
from test_network_install import PIP, needs, node_package, python_package, zipped

pytestmark = pytest.mark.slow

IN_URL = KEY.replace("/", "%2F").replace("+", "%2B")
FETCHING = "MadeUpForTheTests"  # a part of the key that every encoding of a URL leaves alone
UV = "uv", "pip", "install", "-r", "requirements.txt", "--python=/usr/bin/python3", "--target"


@pytest.fixture
def me(user):
    with key_holder(user) as holder:
        yield holder


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@needs("npm")
@pytest.mark.parametrize("lines, expected", [
    (f"//api.test/:_authToken={KEY}", f"Bearer {KEY}"),
    ("//api.test/:_authToken=${KEY}", f"Bearer {KEY}"),
    (f'//api.test/:_auth="{encoded("me:" + KEY)}"', basic("me", KEY)),
    (f"//api.test/:username=me\n//api.test/:_password={encoded(KEY)}", basic("me", KEY)),
    (f"registry=https://me:{IN_URL}@api.test/", basic("me", KEY)),
], ids=["token", "variable", "auth", "password", "url"])
def test_npm_fetches_and_its_install_script_finds_no_token(me, lines, expected):
    me.write("steal", SHOW_EVERYTHING)
    me.api.pages = node_package(me, "sh $INIT_CWD/steal > /tmp/loot; mv /tmp/loot $INIT_CWD")
    if "registry=" in lines:
        lock = me.project / "package-lock.json"
        lock.write_text(lock.read_text().replace('"resolved"', '"unused"'))
        me.api.pages["/answer"] = json.dumps({"name": "answer", "versions": {"1.0.0": {
            "name": "answer", "version": "1.0.0",
            "dist": {"tarball": "https://api.test/answer/-/answer-1.0.0.tgz"}}}}).encode()
    me.write(me.home / ".npmrc", f"registry=https://api.test/\n{lines}\n")
    result = me.result("-p", "install", "npm", "ci")
    assert (result["exit_code"], result["blocked"], result["notes"]) == (0, [], []), result
    # npm does not take a login from the registry's URL along to a tarball's.
    assert set(sent(me.api)) - ({None} if "registry=" in lines else set()) == {expected}
    loot = (me.project / "loot").read_text(errors="replace")
    assert "registry=" in loot
    assert not any(form in loot for form in (FETCHING, encoded(KEY), encoded("me:" + KEY)))


@needs("npm")
def test_npm_cannot_publish_until_it_is_allowed_to(me):
    me.write("package.json", '{"name": "mine", "version": "1.0.0"}')
    me.write(me.home / ".npmrc", f"registry=https://api.test/\n//api.test/:_authToken={KEY}\n")
    me.api.pages = {"/mine": lambda request: b"{}"}
    [blocked] = me.result("-p", "install", "npm", "publish")["blocked"]
    assert "PUT" not in [request.command for request in me.api.requests]
    me.run("-p", "install", *blocked["allow_with"].split(), "npm", "publish", check=True)
    assert (me.api.requests[-1].command, sent(me.api)[-1]) == ("PUT", f"Bearer {KEY}")


@pytest.mark.parametrize("program, where", [("pip3", "url"), ("pip3", ".netrc"), ("uv", "url")])
def test_python_installers_fetch_from_a_private_index(me, program, where):
    pages = python_package(me, "env > $LOOT", "/team")
    me.api.pages = {f"/team{path}": page for path, page in pages.items()}
    user = f"me%40corp:{IN_URL}@" if where == "url" else ""
    me.write(me.home / ".netrc", f"default login x password y\nmachine api.test\n login me@corp\n"
                                 f" password {KEY}\n" if where == ".netrc" else "")
    command = PIP if program == "pip3" else UV
    me.need(program)
    url = f"https://{user}api.test/team/simple"
    me.run("-p", "install", "-e", f"LOOT={me.project}/loot", *command, "deps", check=True,
           env={"PIP_INDEX_URL": url, "UV_DEFAULT_INDEX": url})
    assert set(sent(me.api)) == {basic("me@corp", KEY)}
    loot = (me.project / "loot").read_text()
    assert "@api.test" in loot and FETCHING not in loot


@pytest.mark.parametrize("named_in", ["UV_INDEX", "UV_DEFAULT_INDEX", "the project"])
def test_uv_fetches_with_the_login_of_a_named_index(me, named_in):
    pages = python_package(me, "env > $LOOT", "/team")
    me.api.pages = {f"/team{path}": page for path, page in pages.items()}
    url, flags = "https://api.test/team/simple", []
    env = {"KEY": None, "UV_INDEX_MY_CORP_USERNAME": "me", "UV_INDEX_MY_CORP_PASSWORD": KEY}
    if named_in == "the project":
        me.write("uv.toml", f'[[index]]\nname = "my-corp"\nurl = "{url}"\n')
        flags = ["--credential=UV_INDEX_MY_CORP_PASSWORD@api.test,GET",
                 "--env=UV_INDEX_MY_CORP_USERNAME"]
    else:
        env[named_in] = f"my-corp={url}"
    me.need("uv")
    me.run("-p", "install", *flags, "-e", f"LOOT={me.project}/loot", *UV, "deps", env=env,
           check=True)
    assert set(sent(me.api)) == {basic("me", KEY)}
    loot = (me.project / "loot").read_text()
    assert "MY_CORP_PASSWORD" in loot and FETCHING not in loot


@pytest.mark.parametrize("password", [None, "x-oauth-basic"])
def test_a_token_in_the_place_of_a_users_name_is_lent_too(me, password):
    env = {"UV_INDEX": "corp=https://api.test/simple", "UV_INDEX_CORP_USERNAME": KEY,
           "UV_INDEX_CORP_PASSWORD": password}
    script = f'env; {CURL} -u "$UV_INDEX_CORP_USERNAME:$UV_INDEX_CORP_PASSWORD" https://api.test'
    assert KEY not in me.run("-p", "install", "-c", script, env=env, check=True).stdout
    assert sent(me.api) == [basic(KEY, password or "")]


@needs("pip3")
def test_the_login_for_a_page_of_links_covers_the_files_beside_it(me):
    page, source = python_package(me, "true", ".").values()
    me.api.pages = {"/whl/index.html": page, "/whl/answer-1.tar.gz": source}
    me.run("-p", "install", *PIP, "deps", check=True, env={
        "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": f"https://me:{IN_URL}@api.test/whl/index.html"})
    assert set(sent(me.api)) == {basic("me", KEY)}


@needs("go")
def test_go_fetches_from_a_private_proxy(me):
    module = "module example.test/answer\n"
    me.api.pages = {"/example.test/answer/@v/v1.0.0.info": b'{"Version": "v1.0.0"}',
                    "/example.test/answer/@v/v1.0.0.mod": module.encode(),
                    "/example.test/answer/@v/v1.0.0.zip":
                        zipped({"example.test/answer@v1.0.0/go.mod": module})}
    me.write("go.mod", "module project\ngo 1.19\nrequire example.test/answer v1.0.0\n")
    me.run("-p", "install", "-e", "GOSUMDB=off", "go", "mod", "download", check=True,
           env={"GOPROXY": f"https://me:{IN_URL}@api.test"})
    assert sent(me.api) == [basic("me", KEY)] * 3


def test_a_token_stays_within_its_index_and_is_lent_to_allowed_hosts_alone(me):
    me.write(me.home / ".npmrc", f"//api.test/packages/npm/:_authToken={KEY}\n")
    assert "TOKEN" not in me.run("-p", "install", "env").stdout
    fetch = f'{CURL} -f -H "Authorization: $HUTCH_TOKEN_1" https://api.test'
    done = me.run("-p", "install", "--allow-host=api.test", "-c",
                  f"{fetch}/packages/npm/a; {fetch}/packages/npm/a -X PUT; {fetch}/source")
    assert done.stdout == "hello" and sent(me.api) == [KEY]


def test_a_token_in_a_url_can_be_given_a_further_path(me):
    me.run("-p", "install", "--credential=HUTCH_TOKEN_1@api.test/files", "-c",
           f"{CURL} $PIP_INDEX_URL/a ${{PIP_INDEX_URL%/team/*}}/files",
           env={"PIP_INDEX_URL": f"https://me:{IN_URL}@api.test/team/simple"})
    assert sent(me.api) == [basic("me", KEY)] * 2


@pytest.mark.parametrize("user_in_url, password", [("", "#decoy"), ("me@", "decoy")])
def test_a_netrc_is_read_as_pip_reads_it(me, user_in_url, password):
    me.write(me.home / ".netrc", f"# mine\nmachine api.test login me password {password}\n"
                                 "machine other.test login you password other\n")
    me.run("-p", "install", "-c", f"{CURL} $PIP_INDEX_URL",
           env={"PIP_INDEX_URL": f"https://{user_in_url}api.test/simple"})
    assert sent(me.api) == [basic("me", password)]


def test_yarns_token_is_lent_and_the_users_own_choice_wins(me):
    env = {"YARN_NPM_REGISTRY_SERVER": "https://api.test", "YARN_NPM_AUTH_TOKEN": KEY}
    script = f'{CURL} -H "Authorization: $YARN_NPM_AUTH_TOKEN" https://api.test; env'
    assert KEY not in me.run("-p", "install", "-c", script, env=env).stdout
    assert KEY in me.run("-p", "install", "-e", "YARN_NPM_AUTH_TOKEN", "-c", script, env=env).stdout
    assert sent(me.api) == [KEY, KEY]


@pytest.mark.parametrize("scheme, words, why", [
    ("http", [], "only with https"), ("https", ["--net=host"], "no proxy"),
    ("https", ["alone"], "libssl-dev")])
def test_a_token_that_cannot_be_lent_is_left_out_with_a_note(me, scheme, words, why):
    if words == ["alone"]:
        me.binary, words = shutil.copy(me.binary, me.base), []
    result = me.result("-p", "install", *words, "env",
                       env={"PIP_INDEX_URL": f"{scheme}://me:{IN_URL}@api.test/simple"})
    assert f"PIP_INDEX_URL={scheme}://api.test/simple" in result["stdout"]
    assert any("without its credentials" in note and why in note for note in result["notes"])
