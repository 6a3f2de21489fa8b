"""The registry of defenses, and the SPEC that names one: `name[:key=value,…]`, stacked with `+`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rewritelab.isa.errors import BadInput, unknown_name


@dataclass(frozen=True)
class Defense:
    name: str
    summary: str
    options: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The values that each option takes, its default first."""
    reserves_addresses: bool = False
    """Whether its runtime maps a large region at load."""


DEFENSES: Mapping[str, Defense] = {
    defense.name: defense
    for defense in (
        Defense("none", "control: the program unchanged"),
        Defense("relocate", "control: code is moved, and nothing is protected"),
        Defense(
            "shadow-stack",
            "keeps a copy of each return address, and checks it on return",
            {
                "kind": ("parallel",),
                "offset": ("random",),
                "on-return": ("check",),
                "zeroing": ("off",),
            },
            reserves_addresses=True,
        ),
    )
}


@dataclass(frozen=True)
class Layer:
    defense: Defense
    options: Mapping[str, str]
    """Every option, with defaults filled in."""

    def __str__(self) -> str:
        chosen = [f"{k}={v}" for k, v in self.options.items() if v != self.defense.options[k][0]]
        return f"{self.defense.name}:{','.join(chosen)}" if chosen else self.defense.name


@dataclass(frozen=True)
class Spec:
    text: str
    layers: tuple[Layer, ...]

    @property
    def canonical(self) -> str:
        """The same for every way of writing this defense."""
        return "+".join(map(str, self.layers))

    def __str__(self) -> str:
        return self.text


def parse_defense(text: str) -> Spec:
    layers = tuple(_parse_layer(part) for part in text.split("+"))
    names = [layer.defense.name for layer in layers]
    for name in names:
        if names.count(name) > 1:
            raise BadInput(f"{text!r} names {name} twice; name it once")
    if "none" in names and len(names) > 1:
        raise BadInput(f"{text!r} stacks 'none', which means no defense; leave it out")
    return Spec(text, layers)


def _parse_layer(text: str) -> Layer:
    name, colon, settings = text.partition(":")
    defense = DEFENSES.get(name)
    if defense is None:
        raise unknown_name("defense", name, DEFENSES)
    chosen: dict[str, str] = {}
    for setting in settings.split(",") if colon else ():
        key, equals, value = setting.partition("=")
        if not defense.options:
            raise BadInput(f"{name} takes no options; leave out ':{settings}'")
        if key not in defense.options:
            raise unknown_name(f"{name} option", key, defense.options)
        if not equals:
            raise BadInput(f"the option {key} needs a value, as in {key}={defense.options[key][0]}")
        if value not in defense.options[key]:
            raise unknown_name(f"{name} {key}", value, defense.options[key])
        if chosen.setdefault(key, value) != value:
            raise BadInput(f"{text!r} gives {key} two values; keep one")
    return Layer(defense, {k: chosen.get(k, values[0]) for k, values in defense.options.items()})
