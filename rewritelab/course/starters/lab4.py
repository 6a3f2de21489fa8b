"""Lab 4. README.md has the steps, and answers.toml your answers."""

from rewritelab.course.kit import Notepad, Target, p64, show_frame, u64  # noqa: F401


def look(target: Target) -> None:
    """Shows the words above the draft. Run it with `rewritelab course try . look`."""
    show_frame(Notepad(target))


def jit_rop(target: Target) -> None:
    """Step 3: reads the trampolines of pack and post, and chains their gadgets."""
    notepad = Notepad(target)
    notepad.edit()
    # The bug reads at offsets from the draft, so first work out the draft's own address.
    raise NotImplementedError
