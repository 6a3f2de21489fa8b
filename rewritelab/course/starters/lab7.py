"""Lab 7. README.md has the steps, and answers.toml your answers."""

from rewritelab.course.kit import Publisher, Target, p64, u64  # noqa: F401


def look(target: Target) -> None:
    """Prints two globals. Run it with `course try . look`."""
    publisher = Publisher(target)
    publisher.edit()
    for name in ("context", "variables"):
        memory = publisher.read(target.symbol(name) - target.symbol("draft"), 24)
        print(name, *(hex(u64(memory[at:])) for at in (0, 8, 16)))
    publisher.save()
    publisher.quit()


def unused_call(target: Target) -> None:
    """Step 2: calls fchmod on the key's descriptor."""
    # After publisher.save(), publisher.ask("get 0") calls through row 0.
    raise NotImplementedError


def indirect_call(target: Target) -> None:
    """Step 4: calls chmod through the table of handlers."""
    raise NotImplementedError


def forge_argument(target: Target) -> None:
    """Step 6: changes no pointer at all."""
    raise NotImplementedError
