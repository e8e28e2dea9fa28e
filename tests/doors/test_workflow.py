import subprocess

from tfrig.envs.conda import CondaPrefix


def test_the_github_workflow_passes_actionlint(checkout):
    actionlint = CondaPrefix("actionlint", ("actionlint",)).ensure() / "bin" / "actionlint"
    done = subprocess.run([actionlint, checkout / ".github/workflows/ci.yml"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
