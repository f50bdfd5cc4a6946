from tests.ops.support import to_backend  # noqa: F401
