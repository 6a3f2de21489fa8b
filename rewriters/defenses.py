"""The registry of defenses, and the SPEC that names one: `name[:key=value,…]`, stacked with `+`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from rewritelab.isa import Isa
from rewritelab.isa.elf import ElfFile
from rewritelab.isa.errors import BadInput, unknown_name
from rewritelab.isa.registry import NAME, Registry, expect, in_one_line
from rewritelab.rewriters.bastion.options import BASTION, BASTION_OPTIONS, BASTION_PARSERS
from rewritelab.rewriters.oscar import OSCAR, OSCAR_OPTIONS, OSCAR_RANGES, check_oscar_options
from rewritelab.rewriters.syscall_allowlist import ALLOWLIST, ALLOWLIST_OPTIONS, ALLOWLIST_PARSERS
from rewritelab.rewriters.syscall_hook.options import HOOK, HOOK_OPTIONS, check_hook_options
from rewritelab.rewriters.syscall_hook.plugins.mvx import MVX


@dataclass(frozen=True)
class Defense:
    name: str
    summary: str
    options: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The values that each option takes, its default first."""
    reserves_addresses: bool = False
    """Whether its runtime maps a large region at load."""
    randomizes: bool = False
    """Whether an attack's success can depend on chance."""
    needs: frozenset[str] = frozenset()
    """What an engine must be capable of to show the defense at its full strength."""
    moves_again: bool = False
    """Whether it keeps changing code, so that a protected module must never be unloaded."""
    ranges: Mapping[str, range] = field(default_factory=dict)
    """The options that take any number in a range."""
    includes: frozenset[str] = frozenset()
    """Defenses whose work it does too, so that stacking them makes no sense."""
    moves_functions: bool = True
    """Whether the relocation engine does its work, in the program and in its libraries."""
    parsers: Mapping[str, Callable[[str, str], str]] = field(default_factory=dict, compare=False)
    """The options that take other values too: from a key and a value to its usual spelling."""
    hooks_calls: bool = False
    """Whether it takes over the system calls, which only one defense of a stack can."""


@dataclass(frozen=True)
class RewriteJob:
    """What an outside defense is given."""

    program: ElfFile
    output: Path
    """The file to write, in a fresh folder. Libraries go into `OUTPUT.libs/` beside it."""
    options: Mapping[str, str]
    """Every option of the defense, with defaults filled in."""
    sysroot: Path | None


@dataclass(frozen=True, kw_only=True)
class OutsideDefense(Defense):
    """One that another package adds. `rewrite` raises Refusal for a program that it cannot do."""

    rewrite: Callable[[RewriteJob], object] = field(compare=False)
    moves_functions: bool = False


_EXECUTE_ONLY = frozenset({"execute-only"})
_SWITCH = ("on", "off")


DEFENSES: Mapping[str, Defense] = {
    defense.name: defense
    for defense in (
        Defense("none", "control: the program unchanged", moves_functions=False),
        Defense("relocate", "control: code is moved, and nothing is protected"),
        Defense("canary", "puts a random value below each return address, and checks it on return"),
        Defense(
            "shadow-stack",
            "keeps a copy of each return address, and checks or restores it on return",
            {
                "kind": ("parallel", "traditional"),
                "offset": ("random", "fixed"),
                "on-return": ("check", "overwrite"),
                "zeroing": ("off", "on"),
            },
            reserves_addresses=True,
        ),
        Defense(
            "aslr",
            "moves a position-independent program to a random base at load",
            reserves_addresses=True,
            randomizes=True,
            moves_functions=False,
        ),
        Defense(
            "fine-aslr",
            "shuffles the functions at load",
            reserves_addresses=True,
            randomizes=True,
        ),
        Defense("xom", "makes code execute-only", reserves_addresses=True, needs=_EXECUTE_ONLY),
        Defense(
            "rerandomize",
            "moves the code again on a timer, at input after output, or at a fork",
            {
                "trigger": ("timer", "io", "fork"),
                "pointers": ("trampoline", "offset"),
                "period-ms": ("50",),
            },
            reserves_addresses=True,
            randomizes=True,
            moves_again=True,
            ranges={"period-ms": range(1, 86_400_001)},
            includes=frozenset({"fine-aslr"}),
        ),
        Defense(
            "mardu",
            "hides shuffled code and return addresses, and moves the code after each crash",
            dict.fromkeys(("xom", "rerandomize", "shadow-stack", "entry-check"), _SWITCH),
            reserves_addresses=True,
            randomizes=True,
            needs=_EXECUTE_ONLY,
            moves_again=True,
            includes=frozenset({"fine-aslr", "xom", "rerandomize", "shadow-stack"}),
        ),
        Defense(
            HOOK,
            "hands every system call to a plugin: one of these, or the path of your own",
            HOOK_OPTIONS,
            moves_functions=False,
            hooks_calls=True,
        ),
        Defense(
            ALLOWLIST,
            "allows only the system calls that the program's reachable code can make",
            ALLOWLIST_OPTIONS,
            moves_functions=False,
            parsers=ALLOWLIST_PARSERS,
            hooks_calls=True,
        ),
        Defense(
            BASTION,
            "checks each sensitive system call's call type, callers and arguments",
            BASTION_OPTIONS,
            moves_functions=False,
            parsers=BASTION_PARSERS,
            hooks_calls=True,
        ),
        Defense(
            OSCAR,
            "gives each heap object addresses of its own, which fault once it is freed",
            OSCAR_OPTIONS,
            reserves_addresses=True,
            ranges=OSCAR_RANGES,
            moves_functions=False,
            hooks_calls=True,
        ),
    )
}


def _admit(name: str, found: object) -> Defense:
    defense = expect(found, OutsideDefense, name)
    for key, values in defense.options.items():
        is_sound = isinstance(values, tuple | list) and values and NAME.fullmatch(key)
        if not is_sound or not all(re.fullmatch(r"[^,+]*", value) for value in values):
            raise BadInput(f"its option {key!r} needs a tuple of strings without ',' and '+'")
    if not isinstance(defense.needs, frozenset):
        raise BadInput("its needs are not a frozenset")
    return defense


REGISTRY = Registry("defense", DEFENSES, _admit, reserved=("external",))


@dataclass(frozen=True)
class Layer:
    defense: Defense
    options: Mapping[str, str]
    """Every option of the defense, with defaults filled in, and those given to its plugin."""

    @property
    def is_traditional(self) -> bool:
        return self.defense.name == "shadow-stack" and self.options["kind"] == "traditional"

    def __str__(self) -> str:
        defaults = {key: values[0] for key, values in self.defense.options.items()}
        chosen = [f"{k}={v}" for k, v in self.options.items() if v != defaults.get(k)]
        return f"{self.defense.name}:{','.join(chosen)}" if chosen else self.defense.name


@dataclass(frozen=True)
class Spec:
    text: str
    layers: tuple[Layer, ...]

    @property
    def canonical(self) -> str:
        """The same for every way of writing this defense."""
        return "+".join(map(str, self.layers))

    @property
    def is_outside(self) -> bool:
        """Whether another package does the work. Such a defense is never stacked."""
        return any(isinstance(layer.defense, OutsideDefense) for layer in self.layers)

    @property
    def randomizes(self) -> bool:
        return any(layer.defense.randomizes for layer in self._all_layers)

    @property
    def needs(self) -> frozenset[str]:
        """On every ISA. `needs_on` may have more."""
        in_use = (layer for layer in self._all_layers if layer.options.get("xom") != "off")
        needs = frozenset[str]().union(*(layer.defense.needs for layer in in_use))
        return needs | self.needs_to_run

    def needs_on(self, isa: Isa) -> frozenset[str]:
        hides = any(layer.is_traditional for layer in self._all_layers)
        return self.needs | _EXECUTE_ONLY if hides and not isa.has_hidden_register else self.needs

    @property
    def needs_to_run(self) -> frozenset[str]:
        """Those of `needs` without which a protected program does not start at all."""
        own = (layer for layer in self._all_layers if layer.defense.name == BASTION)
        is_traced = any(layer.options["monitor"] == "ptrace" for layer in own)
        return frozenset({"call-monitor"} if is_traced else ())

    @property
    def variants(self) -> tuple[tuple[Layer, ...], ...]:
        """The layers of each file that runs. Only mvx has more than one, its leader's first."""
        mvx = _mvx_layer(self.layers)
        if mvx is None or "variants" not in mvx.options:
            return (self.layers,)
        names = mvx.options["variants"].split("/")
        own = [() if name == "none" else (_parse_layer(name),) for name in names]
        running = own[:1] if mvx.options.get("followers") == "0" else own
        return tuple((*layers, *self.layers) for layers in running)

    @property
    def without_followers(self) -> "Spec":
        """The same, unless it has mvx: then its leader runs alone."""
        mvx = _mvx_layer(self.layers)
        if mvx is None:
            return self
        alone = replace(mvx, options={**mvx.options, "followers": "0"})
        return parse_defense("+".join(str(alone if each is mvx else each) for each in self.layers))

    @property
    def _all_layers(self) -> list[Layer]:
        return [layer for layers in self.variants for layer in layers]

    def __str__(self) -> str:
        return self.text


def parse_defense(text: str) -> Spec:
    layers = tuple(_parse_layer(part) for part in text.split("+"))
    spec = Spec(text, layers)
    for stack in spec.variants:
        _check_stack(text, stack)
    if mvx := _mvx_layer(layers):
        _check_mvx(spec, mvx)
    return spec


def _mvx_layer(layers: tuple[Layer, ...]) -> Layer | None:
    hooks = (layer for layer in layers if layer.defense.name == HOOK)
    return next((layer for layer in hooks if layer.options.get("plugin") == MVX.name), None)


def _check_mvx(spec: Spec, mvx: Layer) -> None:
    others = str(mvx.options.get("variants", "").count("/"))
    if others != "0" and mvx.options.get("followers", others) not in ("0", others):
        raise BadInput(f"{spec.text!r} has variants for {others} followers; leave followers out")
    for layer in (layer for layers in spec.variants for layer in layers):
        if layer.defense.moves_again:
            raise BadInput(
                f"mvx cannot run {layer.defense.name}, whose own signals and calls differ from one "
                "variant to the next; use fine-aslr"
            )


def _check_stack(text: str, layers: tuple[Layer, ...]) -> None:
    names = [layer.defense.name for layer in layers]
    for name in names:
        if names.count(name) > 1:
            raise BadInput(f"{text!r} names {name} twice; name it once")
        if name not in DEFENSES and len(names) > 1:
            raise BadInput(f"{text!r} stacks {name}, which is from another package; name it alone")
    hooking = [layer.defense.name for layer in layers if layer.defense.hooks_calls]
    if len(hooking) > 1:
        both = " and ".join(hooking[:2])
        raise BadInput(f"{text!r} stacks {both}, which both take the system calls; keep one")
    if "canary" in names and BASTION in names:
        raise BadInput(
            f"{text!r} stacks canary, which changes the frames that {BASTION} walks; keep one"
        )
    moving = [layer.defense.name for layer in layers if layer.defense.moves_functions]
    if OSCAR in names and moving:
        reason = "which moves the functions that oscar must replace"
        raise BadInput(f"{text!r} stacks oscar with {moving[0]}, {reason}; keep one")
    if "none" in names and len(names) > 1:
        raise BadInput(f"{text!r} stacks 'none', which means no defense; leave it out")
    if any(layer.is_traditional for layer in layers):
        _check_beside_traditional(text, names, hooking)
    for layer in layers:
        for name in sorted(layer.defense.includes.intersection(names)):
            raise BadInput(
                f"{text!r} stacks {name} with {layer.defense.name}, which does its work already; "
                f"leave {name} out"
            )


def _check_beside_traditional(text: str, names: list[str], hooking: list[str]) -> None:
    for name in names:
        if name in hooking:
            reason = "whose address would reach the hook's memory"
        elif name in ("fine-aslr", "rerandomize"):
            reason = "whose calls would give the layout away"
        else:
            continue
        raise BadInput(
            f"{text!r} stacks {name} with a traditional shadow stack, {reason}; use kind=parallel"
        )


def _parse_layer(text: str) -> Layer:
    name, colon, settings = text.partition(":")
    defense = REGISTRY.find(name)
    chosen: dict[str, str] = {}
    for setting in settings.split(",") if colon else ():
        if not defense.options:
            raise BadInput(f"{name} takes no options; leave out ':{settings}'")
        key, value = _parse_setting(defense, setting)
        if chosen.setdefault(key, value) != value:
            raise BadInput(f"{text!r} gives {key} two values; keep one")
    options = {key: chosen.get(key, values[0]) for key, values in defense.options.items()}
    if isinstance(defense, OutsideDefense):
        return Layer(defense, options)
    if name == HOOK:
        return Layer(defense, check_hook_options(options | dict(sorted(chosen.items()))))
    if name == OSCAR:
        check_oscar_options(text, options)
    if "period-ms" in chosen and chosen.get("trigger", "timer") != "timer":
        raise BadInput(f"{text!r} gives a period to a trigger that has none; leave period-ms out")
    layer = Layer(defense, options)
    if layer.is_traditional and options["offset"] == "fixed":
        raise BadInput(f"{text!r} gives an offset to a stack that has none; leave offset out")
    return layer


def _parse_setting(defense: Defense, setting: str) -> tuple[str, str]:
    key, equals, value = setting.partition("=")
    is_open = defense.name == HOOK  # which options it takes depends on its plugin
    if key not in defense.options and not is_open:
        raise unknown_name(f"{defense.name} option", key, defense.options)
    if not equals:
        example = defense.options.get(key, ("VALUE",))[0]
        raise BadInput(f"the option {key} needs a value, as in {key}={example}")
    if key in defense.parsers:
        try:
            return key, str(defense.parsers[key](key, value))
        except BadInput:
            raise
        except Exception as error:  # noqa: BLE001 - an outside defense's parser may be just int()
            raise BadInput(f"{defense.name} refuses {setting!r}: {in_one_line(error)}") from None
    if key in defense.ranges:
        return key, _parse_number(key, value, defense.ranges[key])
    if not is_open and value not in defense.options[key]:
        raise unknown_name(f"{defense.name} {key}", value, defense.options[key])
    return key, value


def _parse_number(key: str, text: str, allowed: range) -> str:
    digits = text.isascii() and text.isdigit() and len(text) < 20
    if not digits or int(text) not in allowed:
        limits = f"from {allowed.start} to {allowed[-1]}"
        raise BadInput(f"the option {key} takes a whole number {limits}, not {text!r}")
    return str(int(text))
