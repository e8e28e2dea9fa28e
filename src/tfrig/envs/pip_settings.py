"""Hand the user's pip settings to uv, which does not read them."""

import configparser
import functools
import os
import sys
from contextlib import suppress
from pathlib import Path

_UV_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
    "timeout": "UV_HTTP_TIMEOUT",
}


@functools.cache
def pip_settings() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    for file in _files():
        with suppress(configparser.Error):  # pip itself reports a broken file
            parser.read(file, encoding="utf-8-sig")
    stored = [
        item for section in ("global", "install") if section in parser for item in parser.items(section)
    ]
    variables = [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {key.lower().replace("_", "-"): value.strip() for key, value in (*stored, *variables) if value}


def uv_variables() -> dict[str, str]:
    """What the user has set for uv itself wins."""
    pip = pip_settings()
    variables = {name: pip[key] for key, name in _UV_VARIABLES.items() if key in pip}
    if "find-links" in pip:
        places = [place for place in pip["find-links"].split() if "://" in place or os.path.exists(place)]
        variables["UV_FIND_LINKS"] = ",".join(places)
    if "extra-index-url" in pip:
        variables["UV_EXTRA_INDEX_URL"] = " ".join(pip["extra-index-url"].split())
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # pip's way: all indexes are equal
    if "timeout" in pip:
        variables["UV_HTTP_TIMEOUT"] = pip["timeout"].partition(".")[0]
    return {name: value for name, value in variables.items() if value and name not in os.environ}


def uv_flags() -> list[str]:
    return ["--no-index"] if pip_settings().get("no-index", "").lower() in ("1", "true", "yes", "on") else []


def _files() -> list[Path]:
    """In pip's order: later files win."""
    import platformdirs

    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    system = [*platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep), "/etc"]
    user = (
        [] if os.path.exists(chosen) else [os.path.expanduser("~/.pip"), platformdirs.user_config_dir("pip")]
    )
    return [*(Path(folder, "pip.conf") for folder in (*system, *user, sys.prefix)), Path(chosen)]
