"""Lab 1. README.md has the steps, and answers.toml your answers."""

from rewritelab.course.kit import Notepad, Target, p64, show_frame, u64  # noqa: F401


def look(target: Target) -> None:
    """Shows the words above the draft. Run it with `rewritelab course try . look`."""
    show_frame(Notepad(target))


def overflow(target: Target) -> None:
    """Step 3: makes edit_note return to hand_over."""
    notepad = Notepad(target)
    notepad.edit()
    # Use target.answers["base"], target.symbol("hand_over") and p64.
    # Then notepad.write(0, payload), and notepad.save().
    raise NotImplementedError
