"""Print the package's size, its largest class, and how its functions are named and documented."""

import ast
from collections import Counter
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "saltlib"
VERBS = frozenset(Path(__file__).with_name("verbs.txt").read_text().split())
CONVENTIONAL_PREFIXES = {"is", "has", "to", "from", "forward", "main", "iter"}


def follows_convention(function: ast.FunctionDef) -> bool:
    """Return whether `function` starts with a verb, or is a property, predicate, converter or hook."""
    is_property = any("property" in ast.unparse(decorator) for decorator in function.decorator_list)
    first_word = function.name.strip("_").split("_")[0]
    return is_property or function.name.endswith("__") or first_word in VERBS | CONVENTIONAL_PREFIXES


def main() -> None:
    sources = {path: path.read_text("utf-8") for path in PACKAGE_DIRECTORY.rglob("*.py")}
    line_counts: Counter[str] = Counter()
    for path, source in sources.items():
        line_counts[path.relative_to(PACKAGE_DIRECTORY).parts[0]] += source.count("\n")
    nodes = [node for source in sources.values() for node in ast.walk(ast.parse(source))]
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    method_counts = Counter(
        {
            node.name: sum(isinstance(member, ast.FunctionDef) for member in node.body)
            for node in nodes
            if isinstance(node, ast.ClassDef)
        }
    )
    print(f"{line_counts.total():,} lines in {len(sources)} files")
    print(f"experiment and pipeline: {line_counts['experiment'] + line_counts['pipeline']:,} lines")
    print(f"most methods: {method_counts.most_common(3)}")
    print(f"conventional function names: {sum(map(follows_convention, functions))} of {len(functions)}")
    print(f"assignment expressions: {sum(isinstance(node, ast.NamedExpr) for node in nodes)}")


if __name__ == "__main__":
    main()
