import subprocess
import sys

CALLER = """\
from offkilter.engine.jit import compiled
from offkilter.callee import answer

@compiled
def ask():
    return answer()
"""
CALLEE = """\
from offkilter.engine.jit import compiled

@compiled
def answer():
    return {}
"""


def test_cached_code_is_compiled_again_when_a_function_of_another_file_changes(tmp_path):
    program = (
        f"import offkilter; offkilter.__path__.append({str(tmp_path)!r});"
        "from offkilter.caller import ask; print(ask(), len(ask.stats.cache_hits))"
    )
    (tmp_path / "caller.py").write_text(CALLER)
    printed = []
    for answer in (1, 1, 22):
        (tmp_path / "callee.py").write_text(CALLEE.format(answer))
        printed.append(subprocess.check_output([sys.executable, "-c", program], text=True).strip())
    assert printed == ["1 0", "1 1", "22 0"]
