"""Lab 2. README.md has the steps, and answers.toml your answers."""

from rewritelab.course.kit import Notepad, Target, p64, show_frame, u64  # noqa: F401


def look(target: Target) -> None:
    """Shows the words above the draft. Run it with `rewritelab course try . look`."""
    show_frame(Notepad(target))


def spray(target: Target) -> None:
    """Step 2: covers the whole frame with the address of hand_over."""
    notepad = Notepad(target)
    notepad.edit()
    raise NotImplementedError


def leak_canary(target: Target) -> None:
    """Step 4: writes the canary back as it was."""
    notepad = Notepad(target)
    notepad.edit()
    raise NotImplementedError


def forge_shadow(target: Target) -> None:
    """Step 6: changes the return address and its copy alike."""
    notepad = Notepad(target)
    notepad.edit()
    raise NotImplementedError
