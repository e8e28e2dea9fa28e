import pytest
from vendor_trees import serving


@pytest.fixture(autouse=True)
def no_sdk(monkeypatch):
    for name in ("QUALCOMM_SDK", "NDK_ROOT", "NNLIB_DIR", "CC_PREFIX", "ANDROID_SERIAL", "CFLAGS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path / "served") as running:
        yield running


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """For downloads and clones, which must not gather in the user's cache. Zig is not in it."""
    monkeypatch.setenv("TFRIG_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def hexagon(tfrig):
    return lambda *arguments, **options: tfrig("build-hexagon", *arguments, **{"report": True, **options})
