"""`.ci/structure` fails on cycles and full folders, and on nothing that only looks like one."""

import subprocess
import sys
import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

SCRIPT = Path(__file__).with_name("structure")
LIB = """
mod a;
mod b;
pub use a::{Thing, inner::Deep as Renamed};
pub use self::a::globbed::*;
pub struct InRoot;
"""
A = "use crate::b::Other; pub mod globbed { pub struct Globbed; }"


def check(files: dict[str, str]) -> tuple[int, str]:
    """Return the exit status and the output for a repository with these files."""
    with TemporaryDirectory() as folder:
        subprocess.run(["git", "init", "--quiet", folder], check=True)
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        ran = subprocess.run(
            [sys.executable, SCRIPT, folder], capture_output=True, text=True, check=False
        )
    return ran.returncode, ran.stdout + ran.stderr


def check_b(text: str, child: str = "") -> tuple[int, str]:
    """Check a crate in which `a` imports `b`, and `b` has this text."""
    files = {"lib.rs": LIB, "a.rs": A, "b/mod.rs": text, "b/child.rs": child}
    return check({f"crates/x/src/{name}": text for name, text in files.items()})


def cycle_through(file: str) -> tuple[int, str]:
    """Return what `check_b` gives if this file imports `a`."""
    lines = ["crates/x/src: import cycle", "a -> b, in crates/x/src/a.rs"]
    return 1, "\n  ".join([*lines, f"b -> a, in crates/x/src/{file}\n"])


class Cycles(unittest.TestCase):
    """Imports among top-level modules."""

    def test_every_spelling_of_an_import_closes_a_cycle(self) -> None:
        """Paths, groups, and names that the root imports."""
        for text in (
            "use crate::a::Thing;",
            "use super::a;",
            "use crate::{b::{self, Other}, a::{self as first}};",
            "use crate::{InRoot, Thing};",
            "use crate::Renamed;",
            "use crate::Globbed;",
            "use super::*; fn f(_: Thing) {}",
            "fn f<'x>(_: &'x u8) { g('\"', \"//\", crate::a::h::<u8>()) }",
            "mod inline { use super::super::a; }",
            "#[cfg(test)] mod tests { fn f() {} } use crate::a;",
        ):
            with self.subTest(text):
                self.assertEqual(check_b(text), cycle_through("b/mod.rs"))

    def test_a_child_imports_for_its_top_level_module(self) -> None:
        """The example is the child's file."""
        self.assertEqual(check_b("mod child;", "use super::super::a;"), cycle_through("b/child.rs"))

    def test_comments_strings_tests_and_namesakes_are_no_imports(self) -> None:
        """None of these makes `b` depend on `a`."""
        for text in (
            "/// See [`crate::a`].",
            "/* /* nested */ crate::a */",
            'const S: [&str; 2] = ["\\" crate::a", r#"" crate::a"#];',
            "#[cfg(test)] mod tests { fn f() { g('}'); } use crate::a; }",
            "#[cfg(test)] mod child;",
            "mod inline { use super::a; }",
            "use crate::{InRoot, b::{a, Thing}};",
        ):
            with self.subTest(text):
                self.assertEqual(check_b(text, "use crate::a;"), (0, ""))

    def test_a_long_cycle_in_the_commands_is_shown_once(self) -> None:
        """The crate of the commands has no `src`."""
        files = {"lib": "mod a; mod b; mod c;", "a": "use crate::b;", "b": "use crate::c;"}
        files["c"] = "use crate::a;"
        status, output = check({f"crates/cli/{name}.rs": text for name, text in files.items()})
        self.assertEqual((status, output.count("cycle"), output.count("->")), (1, 1, 3))


class Folders(unittest.TestCase):
    """The number of source files in a folder."""

    def test_the_nineteenth_source_file_is_one_too_many(self) -> None:
        """Data, subfolders and ignored files do not count."""
        files = {f"x/{number}.rs": "" for number in range(18)}
        files |= {"x/data.yaml": "", "x/y/z.rs": "", "x/ignored.rs": "", ".gitignore": "ignored.rs"}
        self.assertEqual(check(files), (0, ""))
        expected = (1, "x: 19 source files, and the limit is 18\n")
        self.assertEqual(check(files | {"x/more.py": ""}), expected)


if __name__ == "__main__":
    unittest.main()
