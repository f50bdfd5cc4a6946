"""Write the reference in api.md from the public names' signatures and docstrings."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
START = "<!-- Written by write_api.py from here on. -->\n"
MODULES = ["", ".scene", ".meshing", ".io", ".metrics", ".ops", ".pytorch3d", ".data"]
MODULES += [".grasping", ".training", ".evaluation", ".viewer"]
WIDTH = 100


def format_signature(name: str, obj: object) -> str:
    """Without annotations, which the docstring explains better; wrapped to the page's width."""
    try:
        parameters = inspect.signature(obj).parameters.values()
    except ValueError:  # An exception has none.
        return name
    bare = inspect.Signature(
        [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    )
    text = re.sub(r"<[^=]*?>(?=[,)])", "...", f"{name}{bare}")
    return re.sub(rf"(.{{1,{WIDTH}}})(?: |$)", r"\1\n    ", text).rstrip()


def format_docstring(obj: object) -> str:
    """The docstring as Markdown: its sections of arguments and attributes become lists."""
    text = re.sub(r"\n {8,}", " ", inspect.getdoc(obj) or "")
    text = re.sub(r"^(Args|Attributes):\n", "", text, flags=re.M)
    text = re.sub(r"^(Returns|Raises):\n +", r"\1: ", text, flags=re.M)
    text = re.sub(r"^ {4}([\w, *]+): ", r"- `\1`: ", text, flags=re.M)
    return re.sub(r"^ {4}", "", text, flags=re.M)


def list_members(obj: object) -> Iterator[str]:
    for name, member in vars(obj).items() if inspect.isclass(obj) else ():
        documented = not name.startswith("_") and getattr(member, "__doc__", None)
        if documented and (inspect.isfunction(member) or "property" in type(member).__name__):
            label = format_signature(name, member) if inspect.isfunction(member) else name
            label = re.sub(r"self(, )?", "", " ".join(label.split()))
            yield f"- `.{label}`: {inspect.getdoc(member).splitlines()[0]}"


def render_reference() -> str:
    parts, listed = [], set()
    for module in (import_module(f"pointfill{suffix}") for suffix in MODULES):
        parts.append(f"## {module.__name__}")
        for name in module.__all__:
            obj = getattr(module, name)
            if (inspect.isclass(obj) or inspect.isfunction(obj)) and obj not in listed:
                listed.add(obj)
                parts += [
                    f"### {name}",
                    f"```\n{format_signature(name, obj)}\n```",
                    format_docstring(obj),
                ]
                parts.append("\n".join(list_members(obj)))
    return "\n\n".join(filter(None, parts)) + "\n"


def render_page() -> str:
    return PAGE.read_text("utf-8").partition(START)[0] + START + "\n" + render_reference()


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8")
