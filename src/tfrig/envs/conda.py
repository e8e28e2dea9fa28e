"""Programs from conda-forge, brought by py-rattler; no conda is needed."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfrig.core import files
from tfrig.core.errors import SetupError
from tfrig.envs.store import Entry, downloading, downloads

CHANNEL = "conda-forge"


@dataclass(frozen=True)
class CondaPrefix:
    name: str
    specs: tuple[str, ...]
    platform: str = ""  # such as linux-aarch64; empty for this host

    @property
    def entry(self) -> Entry:
        return Entry(self.name, {"specs": self.specs, "platform": self.platform})

    def ensure(self) -> Path:
        return self.entry.ensure(self._build)

    def __str__(self) -> str:
        """Its line in a dry run."""
        return f"# bring {' '.join(self.specs)} from {CHANNEL} into {self.entry.path}"

    def _build(self, prefix: Path) -> None:
        import asyncio

        try:
            with downloading():
                asyncio.run(self._install(prefix))
        except OSError:
            raise
        except Exception as error:  # rattler's errors share no base
            full = "No space left" in str(error)
            remedy = "Check the network, the proxy and conda's `channel_alias`, or put the program on PATH."
            problem = f"Cannot bring {' '.join(self.specs)} from {CHANNEL}: {error}"
            raise SetupError(problem, "Free some disk with `tfrig clean`." if full else remedy) from None
        _quote_in_compiler_flags(prefix)

    async def _install(self, prefix: Path) -> None:
        import rattler

        settings = _conda_settings()
        proxies = settings.get("proxy_servers") or {}
        config = rattler.Config.load_from_default_locations("tfrig")
        for scheme in proxies.keys() & {"http", "https"}:
            config.set(f"proxy-config.{scheme}", proxies[scheme])
        if os.path.isfile(bundle := str(settings.get("ssl_verify"))):
            os.environ.setdefault("SSL_CERT_FILE", bundle)
        mirror = (settings.get("custom_channels") or {}).get(CHANNEL) or settings.get("channel_alias")
        client = rattler.Client.from_config(config)
        platform = rattler.Subdir(self.platform) if self.platform else rattler.Subdir.current()
        records = await rattler.solve(
            [f"{mirror.rstrip('/')}/{CHANNEL}" if mirror else CHANNEL],
            self.specs,
            gateway=rattler.Gateway(cache_dir=downloads() / "conda-index", client=client),
            platforms=[platform, "noarch"],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            prefix,
            downloads() / "conda",
            platform=platform,
            show_progress=False,
            client=client,
        )


def _quote_in_compiler_flags(prefix: Path) -> None:
    """conda's Python has its folder there unquoted, so with a space in it no extension would compile."""
    names = ["CC", "CXX", "CFLAGS", "CPPFLAGS", "LDFLAGS", "LDSHARED", "LDCXXSHARED"]
    replacing = f"build_time_vars[_].replace({str(prefix)!r}, {shlex.quote(str(prefix))!r})"
    for file in {path.resolve() for path in prefix.glob("lib/python3*/_sysconfigdata*.py")}:
        mending = f"\nfor _ in set(build_time_vars) & set({names}): build_time_vars[_] = {replacing}\n"
        files.write_atomic(file, file.read_bytes() + mending.encode())


def _conda_settings() -> dict[str, Any]:
    import yaml

    settings: dict[str, Any] = {}
    places = "/etc/conda/.condarc", "~/.config/conda/.condarc", "~/.condarc", os.environ.get("CONDARC", "")
    for file in map(os.path.expanduser, places):
        if os.path.isfile(file):
            settings |= yaml.safe_load(files.read_text(Path(file), "conda settings file")) or {}
    variables = {key: os.environ.get(f"CONDA_{key.upper()}") for key in ("channel_alias", "ssl_verify")}
    return settings | {key: value for key, value in variables.items() if value}
