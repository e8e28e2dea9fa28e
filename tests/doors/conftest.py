import subprocess

import pytest
from rig import write


@pytest.fixture
def clone(checkout, tmp_path):
    """A repository of the working tree as it is now, in an awkward folder."""
    folder = tmp_path / "clôné x"
    listed = subprocess.check_output(
        ["git", "ls-files", "-zco", "--exclude-standard"], cwd=checkout, text=True
    )
    for name in filter(None, listed.split("\0")):
        if (checkout / name).is_file():
            write(folder / name, "").write_bytes((checkout / name).read_bytes())
            (folder / name).chmod((checkout / name).stat().st_mode)
    commit = "git init -q && git add . && git -c user.name=x -c user.email=x@x.test commit -qm x"
    subprocess.run(commit, shell=True, cwd=folder, check=True)
    return folder
