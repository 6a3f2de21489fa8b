"""Lab 3. README.md has the steps, and answers.toml your answers."""

from rewritelab.course.kit import Notepad, Target, p64, show_frame, u64  # noqa: F401


def look(target: Target) -> None:
    """Shows the words above the draft. Run it with `rewritelab course try . look`."""
    show_frame(Notepad(target))


def chain(target: Target) -> None:
    """Step 3: returns into pack, and from there into post."""
    notepad = Notepad(target)
    notepad.edit()
    raise NotImplementedError


def leak_and_chain(target: Target) -> None:
    """Step 5: the same, with the base that the return address gives away."""
    notepad = Notepad(target)
    notepad.edit()
    raise NotImplementedError
