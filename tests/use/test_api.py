"""What `import oncofusion` shows to editors and type checkers."""

import ast
from pathlib import Path

import oncofusion


def test_each_public_name_is_listed_and_is_what_type_checkers_are_told():
    source = ast.parse(Path(oncofusion.__file__).read_text())
    imports = [node for node in source.body if isinstance(node, ast.ImportFrom)]
    declared = {alias.name: node.module for node in imports for alias in node.names}
    assert declared == {name: getattr(oncofusion, name).__module__ for name in oncofusion.__all__}
    assert set(declared) <= set(dir(oncofusion))
    assert Path(oncofusion.__file__).with_name("py.typed").exists()
