"""Finds the user's function, and says by its line what keeps it from being used."""

from __future__ import annotations

import ast
import inspect
import os
import sys
import types
from collections.abc import Callable, Collection
from typing import Any

from mapjob._failures import INLINE_SOURCE, Fatal, check_blame, describe
from mapjob._settings import Settings

NAMES = ("map", "map_batch", "map_arrow")


class Source:
    """The user's module, compiled and not yet run."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.path = os.path.abspath(settings.file) if settings.file else INLINE_SOURCE
        self.title = settings.file or "mapper.python.source"
        try:
            with open(self.path, "rb") as file:
                self.tree = ast.parse(file.read(), self.path)
            self.code = compile(self.tree, self.path, "exec", dont_inherit=True)
        except OSError as error:
            where = "the image" if settings.pod_scratch else "the working folder"
            raise self.refusal(f"cannot be read in {where}: {error.strerror}") from None
        except (SyntaxError, ValueError) as error:
            line = f" at line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
            raise self.refusal(f"has a syntax error{line}\n{describe(error.with_traceback(None))}") from None

    def refusal(self, why: str) -> Fatal:
        return Fatal("InvalidSpec", f"{self.title} {why}")

    def check(self) -> None:
        """Refuses a module that cannot define a function for this job, whatever it does when it runs."""
        bound = {getattr(node, field, None) for node in ast.walk(self.tree) for field in ("name", "asname")}
        names = [node for node in ast.walk(self.tree) if isinstance(node, ast.Name)]
        bound |= {name.id for name in names if isinstance(name.ctx, ast.Store) or name.id == "globals"}
        if bound.isdisjoint(("*", "globals")):
            self.check_names([name for name in NAMES if name in bound])

    def check_names(self, defined: Collection[str]) -> None:
        if not defined:
            functions = [node for node in self.tree.body if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))]
            others = ", ".join(f"{node.name} at line {node.lineno}" for node in functions[:10]) or "no function"
            raise self.refusal(f"must define map(record), map_batch(records) or map_arrow(batch); it has {others}")
        if self.settings.writes_typed_rows and "map_arrow" not in defined:
            raise self.refusal("has no map_arrow, whose rows have types, so Parquet output needs output.files.schema")

    def run(self) -> types.ModuleType:
        """Runs the module as Python runs an import, with its folder first on the path."""
        stem = os.path.splitext(os.path.basename(self.path))[0]
        module = types.ModuleType(stem if stem.isidentifier() and stem not in sys.modules else "mapper")
        module.__file__ = self.path
        sys.modules[module.__name__] = module
        sys.path.insert(0, os.path.dirname(self.path))
        sys.argv = [self.path]
        outside_records(self.title, lambda: exec(self.code, module.__dict__))
        return module

    def function(self, module: types.ModuleType) -> str:
        """Which function the module has: its name, or "async_map"."""
        defined = [name for name in NAMES if hasattr(module, name)]
        self.check_names(defined)
        if len(defined) > 1:
            places = " and ".join(self.place(module, name) for name in defined)
            raise self.refusal(f"defines {places}; keep one, and give a helper another name")
        (name,) = defined
        self.check_call(module, name, "one argument", None)
        if hasattr(module, "setup"):
            self.check_call(module, "setup", "no argument")
        if is_async(getattr(module, name)):
            if name != "map":
                raise self.refusal(f"has an async {self.place(module, name)}; only map may be async")
            name = "async_map"
        if self.settings.sets_concurrency and name != "async_map":
            raise self.refusal("has no async map, to which alone mapper.python.concurrency applies")
        if self.settings.sets_batch_size and name.endswith("map"):
            raise self.refusal("has no map_batch or map_arrow, to which alone mapper.python.batchSize applies")
        return name

    def check_call(self, module: types.ModuleType, name: str, words: str, *arguments: object) -> None:
        try:
            inspect.signature(getattr(module, name)).bind(*arguments)
        except TypeError:
            raise self.refusal(f"has {self.place(module, name)}, which must be a function of {words}") from None
        except ValueError:
            # Some functions that are written in C do not tell their signature.
            return

    def place(self, module: types.ModuleType, name: str) -> str:
        code = getattr(getattr(module, name), "__code__", None)
        return f"{name} at line {code.co_firstlineno}" if code and code.co_filename == self.path else name


def is_async(function: Any) -> bool:
    candidates = (function, inspect.unwrap(function), type(function).__call__)
    return any(inspect.iscoroutinefunction(one) or inspect.isasyncgenfunction(one) for one in candidates)


def outside_records(doing: str, work: Callable[[], object]) -> None:
    """Runs user's code whose failure is the attempt's."""
    try:
        work()
    except Exception as error:
        check_blame(error, doing)
        raise Fatal("MapperFailed", f"{doing} raised {type(error).__name__}\n{describe(error)}") from None
