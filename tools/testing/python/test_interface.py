# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The Python module keeps up with the library. This needs no RDMA device."""

import ast
import re
import unittest
from pathlib import Path

import rflush

CHECKOUT = Path(__file__).resolve().parents[3]


def is_public(name):
    return not name.rpartition(".")[2].startswith("_")


def public_names():
    for name, thing in vars(rflush._native).items():
        members = vars(thing) if isinstance(thing, type) else ()
        yield from filter(is_public, [name, *(f"{name}.{member}" for member in members)])


def declarations(scope):
    for node in scope.body:
        match node:
            case ast.ClassDef(name=name):
                yield from [name, *(f"{name}.{member}" for member in declarations(node))]
            case (ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name))
                  | ast.Assign(targets=[ast.Name(id=name)])):
                yield name


class Interface(unittest.TestCase):
    def test_each_errc_has_a_class_of_its_name(self):
        header = (CHECKOUT / "include/rflush/error.hpp").read_text()
        causes = re.findall(r"(?m)^ +(\w+).*,", re.search(r"(?s)enum class Errc.*?}", header)[0])
        self.assertIn("peer_lost", causes)
        for code, cause in enumerate(causes, 1):
            self.assertIs(type(rflush._errors.exception_for(code, False, "", None)),
                          getattr(rflush, cause.title().replace("_", "") + "Error"))

    def test_the_stubs_have_what_the_module_has_and_no_vague_type(self):
        stubs = Path(rflush.__file__).with_name("_native.pyi").read_text()
        declared = set(declarations(ast.parse(stubs)))
        self.assertEqual({name for name in declared if is_public(name)}, set(public_names()))
        self.assertLessEqual({"__version__", "Memory.__buffer__", "Log.__enter__"}, declared)
        self.assertNotRegex(stubs, r"::|-> object|\barg\d*:")

    def test_each_public_name_is_exported_and_documented(self):
        page = (CHECKOUT / "Documentation/storage/python.md").read_text()
        for name in public_names():
            self.assertIn(name.partition(".")[0], rflush.__all__)
            word = name.rpartition(".")[2].removeprefix("post_")
            self.assertTrue(re.search(rf"[`.]{word}\b", page), f"python.md lacks {name}")


if __name__ == "__main__":
    unittest.main()
