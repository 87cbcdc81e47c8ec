import re

import servers


def test_the_manuals_examples_run(server, capsys):
    page = (servers.ROOT / "docs/python.md").read_text()
    program = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    program = program.replace("redis.Redis()", f"redis.Redis.from_url({server.url!r})").replace(
        "6379", str(server.port)
    )
    names = {}
    exec(program, names)
    printed = capsys.readouterr().out
    assert "b'welcome:42' 1" in printed and "b'order:1'" in printed
    assert names["receipt"] == {"receipt": 1} and names["verdict"].remaining == 9
