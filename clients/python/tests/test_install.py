import subprocess
import sys

import pytest

import servers

PACKAGE = servers.ROOT / "clients/python"


def python(*words, **options):
    return subprocess.run([sys.executable, *words], check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("source", ["wheel", "checkout"])
def test_it_installs_and_runs(server, tmp_path, source):
    package, site = PACKAGE, tmp_path / "site"
    if source == "wheel":
        # This makes the source archive first, and the wheel from that.
        python("-m", "build", "--no-isolation", "--outdir", tmp_path, PACKAGE)
        [package] = tmp_path.glob("*.whl")
    python("-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", site, package)
    script = f"""
import sys
sys.modules["limits"] = None  # It is optional.
import redis, redis_patterns
with redis_patterns.Patterns(redis.Redis.from_url({server.url!r})).lock("k"):
    print(redis_patterns.__file__)
"""
    assert python("-c", script, cwd=site).strip() == str(site / "redis_patterns/__init__.py")
    assert (site / "redis_patterns/py.typed").exists()
