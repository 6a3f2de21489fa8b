"""Lab 6. README.md has the steps, and answers.toml your answers."""

from rewritelab.course.kit import Ledger, Target


def look(target: Target) -> None:
    """Prints the accounts that are not empty. Run it with `course try . look`."""
    ledger = Ledger(target)
    for account in range(80):
        if balance := ledger.balance(account):
            print(f"{account:3}  {balance:#x}")
    ledger.quit()


def offset_pointer(target: Target) -> None:
    """Step 2: moves the pointer to the gadget with one `add`, and reads nothing."""
    # Use Ledger(target).add(account, amount), and then .show(0).
    raise NotImplementedError


def whole_functions(target: Target) -> None:
    """Step 5: reaches the goal by calling functions at their entries alone."""
    # `show` waits for a number. For a function that prints none, use target.send(b"show 0\n").
    raise NotImplementedError
