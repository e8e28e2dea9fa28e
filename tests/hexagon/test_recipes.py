"""Recipes as people write them: the right meaning, or a message that names the cause."""

import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tfrig.core.errors import UsageError
from tfrig.hexagon.reader import read_recipe
from tfrig.hexagon.request import SHIPPED

TREE = '[[tree]]\nname = "t"\nfolder = "src"\ncommand = ["make"]\nartifacts = [{ path = "a" }]\n'
PUSH = '[[push]]\nfile = "a"\nto = "/data/"\n'
TEST = f'{PUSH}[[test]]\nname = "t"\nprogram = "/data/a"\n'


def read(text, **given):
    file = Path("folder/r.toml").absolute()
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_recipe(file, {"work": "/w", "sdk_version": "", **given})[0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[[tree]\n", "not valid TOML"),
        ("about = 'é'".encode("utf-16"), "not UTF-8"),
        ("[[trees]]", "Did you mean 'tree'"),
        (f"{TREE}comand = []", "at `tree[1]`: unknown key 'comand'"),
        (f"{TREE}if.set = 'work'\nif.unset = 'work'\ncomand = []", "unknown key 'comand'"),
        (f"{TREE}if.set = 'wrok'", "Did you mean 'work'"),
        (f"{TREE}if.sdk = 'three'", "not a range of versions"),
        (f"{TREE}if.if.set = 'work'", "unknown key 'if'"),
        ("if.unset = 'work'", "Put `if` inside a table"),
        ("[[tree]]\nname = 't'", "`folder` is missing"),
        (TREE.replace('["make"]', '"make all"'), "an array like"),
        (TREE.replace('["make"]', "[]"), "needs a `command`"),
        (TREE.replace('"a" }', '"a", machine = "hexagn" }'), "Did you mean 'hexagon'"),
        (TREE.replace('"a" }', '"a", to = "${work}/../mine" }'), "outside the work folder"),
        (f"{TREE}copy = [{{ source = 'src/inner' }}]", "over its own source"),
        (f"{TREE}copy = [{{ source = 'x', into = '../y' }}]", "outside its folder"),
        (f"{TREE}env = {{ 'A=B' = '' }}", "cannot name an environment variable"),
        (f"{TREE}skip_unchanged = 'yes'", "true or false"),
        (
            "clone = { url = 'u', ref = 'r', to = '${work}/c' }\n" + TREE.replace("src", "/w/c"),
            "inside a clone",
        ),
        (TREE * 2, "two trees are named t"),
        (f"{TREE}uses = ['b/a']\n" + TREE.replace("src", "b").replace('"t"', '"u"'), "List that one first"),
        (PUSH * 2, "two files are pushed to /data/a"),
        (TEST.replace("/data/a", "/data/b"), "nothing is pushed to /data/b"),
        (TEST.replace("/data/", "data/"), "not an absolute path"),
        (f"{TEST}evidence = ['(']", "not a regular expression"),
        (f"{TEST}evidence = ['x*']", "matches any output"),
        (f"{TEST}gtest = false", "needs `evidence`"),
        ("about = '${wrok}'", "at `about`: there is no variable 'wrok'"),
        ('about = "\\u0000"', "NUL"),
        ("variables = 3", "where a table belongs"),
        ("[variables]\na = '${b}'\nb = 'x'", "`b` is read before"),
        ("download = [{ url = 'ftp://x/y', to = '${work}/y' }]", "not an http, https or file address"),
        ("download = [{ url = 'http://[x/y', to = '${work}/y' }]", "not an http, https or file address"),
        ("download = [{ url = 'http://x/y', to = '${work}/y', sha256 = 'abc' }]", "not a SHA-256"),
        pytest.param("note = [" + "{ text = '' }," * 1001 + "]", "more than 1000", id="items"),
        pytest.param("about = " + "[" * 5000, "nests too deeply", id="nesting"),
        pytest.param(
            "[variables]\nv0 = 'ha'\n" + "".join(f"v{n + 1} = '${{v{n}}}${{v{n}}}'\n" for n in range(60)),
            "characters long",
            id="doubling",
        ),
    ],
)
def test_mistakes_are_named(text, said):
    with pytest.raises(UsageError, match=re.escape(said)) as caught:
        read(text)
    assert "r.toml" in str(caught.value)


def test_files_as_editors_save_them():
    clean = read(TREE + TEST)
    assert read(b"\xef\xbb\xbf" + (TREE + TEST).replace("\n", "  \r\n").encode()) == clean
    assert read((TREE + TEST).replace("[[", "[").replace("]]", "]")) == clean
    assert clean.tree[0].folder == Path("folder/src").absolute()


def test_variables_and_conditions(monkeypatch):
    monkeypatch.setenv("WORD", "${work}")
    text = """
        about = "${a} ${b} ${c} ${env.WORD} $HOME"
        [[variables]]
        if = { exists = ["r.toml"], sdk = ">=3.4", unset = "off" }
        a = "new"
        [[variables]]
        a = "old"
        b = 3.10
        c = 7
        off = ""
    """
    assert read(text, sdk_version="3.10").about == "new 3.10 7 ${work} $HOME"
    for given_ in ({"sdk_version": "3.3"}, {}, {"sdk_version": "3.4", "off": "1"}):
        assert read(text, **given_).about.startswith("old")
    assert read(text.replace('"r.toml"', '"r.toml", "absent"'), sdk_version="4").about.startswith("old")
    assert read(text, a="mine").about.startswith("mine")


def test_an_unset_variable_leaves_no_argument():
    assert read(TREE.replace('"make"', '"make", "${x}", "all"'), x="").tree[0].command == ("make", "all")


LINES = (SHIPPED / "sample.toml").read_text().splitlines()
VALUES = (
    "''",
    "0",
    "true",
    "[]",
    "{}",
    "[[]]",
    "[{}]",
    "['']",
    "1979-05-27",
    "'${}'",
    "'/'",
    "nan",
    "{ if = 1 }",
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([n for n, line in enumerate(LINES) if " = " in line]), st.sampled_from(VALUES))
def test_any_wrong_value_is_read_or_refused(number, value):
    lines = [*LINES[:number], f"{LINES[number].partition(' = ')[0]} = {value}", *LINES[number + 1 :]]
    try:
        recipe = read("\n".join(lines), jobs="1", python="python")
    except UsageError as error:
        assert error.remedy
    else:
        assert len(recipe.tree) == len(recipe.test) == 2
