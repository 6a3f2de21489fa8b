from typing import TypeAlias

def relocate(
    data: bytes,
    layers: list[tuple[str, dict[str, str]]],
    spec: str,
    search_path: bytes,
    room_for_hook: bool = False,
    /,
) -> bytes: ...
def explain(
    data: bytes,
    layers: list[tuple[str, dict[str, str]]],
    spec: str,
    search_path: bytes,
    room_for_hook: bool,
    begin: int,
    end: int,
    /,
) -> tuple[bytes, list[tuple[int, int, int, int, str]]]: ...
def with_aslr(data: bytes, spec: str, stacked: bool, /) -> bytes: ...
def with_hook(
    data: bytes,
    moved: bytes,
    plugin: bytes,
    spec: str,
    options: bytes,
    unhooked: int,
    attachment: bytes,
    /,
) -> bytes: ...
def with_monitor(
    data: bytes, moved: bytes, monitor: bytes, policy: bytes, spec: str, /
) -> bytes: ...
def with_site_list(data: bytes, moved: bytes, /) -> bytes: ...
def check_plugin(data: bytes, /) -> None: ...

_Rule: TypeAlias = tuple[int, int, int, int]

def frame_opinions(data: bytes, /) -> list[tuple[int, bool, _Rule, _Rule, _Rule]]: ...
def moved_sites(data: bytes, /) -> list[tuple[int, int]]: ...
def returns_into_runtime(data: bytes, /) -> list[int]: ...
def is_go(data: bytes, /) -> bool: ...
def admit_whole(data: bytes, /) -> None: ...
def call_graph(
    data: bytes, /
) -> tuple[
    bytes,
    bytes,
    bytes,
    bytes,
    list[list[tuple[int, int, bool]]],
    list[str],
    list[str],
    list[tuple[str, int, bool]],
]: ...
