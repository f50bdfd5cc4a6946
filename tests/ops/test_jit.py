import sys
from importlib import import_module

DEPENDENCY = """
from pointfill.ops.jit import inlined

@inlined
def get_value():
    return {}
"""
CALLER = """
from edited_dependency import get_value
from pointfill.ops.jit import kernel

@kernel
def call():
    return get_value()
"""


def test_kernel_cache_is_invalidated_by_inlined_dependency(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_dependency.py").write_text(DEPENDENCY.format(1))
    (tmp_path / "unedited_caller.py").write_text(CALLER)

    def import_and_call():
        import_module("pointfill.ops.jit")._compute_checksum.cache_clear()
        call = import_module("unedited_caller").call
        result = call(), bool(call.stats.cache_hits)
        del sys.modules["edited_dependency"], sys.modules["unedited_caller"]
        return result

    assert import_and_call() == (1, False)
    assert import_and_call() == (1, True)
    (tmp_path / "edited_dependency.py").write_text(DEPENDENCY.format(22))
    assert import_and_call() == (22, False)
