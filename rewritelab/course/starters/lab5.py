"""Lab 5. README.md has the steps, and answers.toml your answers."""

from rewritelab.course.kit import Target, p64, u64  # noqa: F401


def look(target: Target) -> None:
    """Step 2: change this until it shows the shortest password that gets no reply."""
    for length in (1, 2000):
        print(length, target.probe(b"A" * length))


def read_stack(target: Target) -> None:
    """Step 3: guesses the canary and the return address, and returns to the gadget."""
    raise NotImplementedError


def scan(target: Target) -> None:
    """Step 5: tries each place in target.region at which the gadget can be."""
    raise NotImplementedError
