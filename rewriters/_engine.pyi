def relocate(
    data: bytes,
    layers: list[tuple[str, dict[str, str]]],
    spec: str,
    search_path: bytes,
    /,
) -> bytes: ...
def with_aslr(data: bytes, spec: str, stacked: bool, /) -> bytes: ...
