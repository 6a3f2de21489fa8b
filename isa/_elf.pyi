def describe(
    data: bytes, /
) -> tuple[
    int,
    bool,
    int,
    str,
    list[str],
    list[tuple[int, int, int, int, int]],
    list[tuple[str, int, int, int]],
    str,
    str,
]: ...
def symbols(data: bytes, /) -> list[tuple[str, int, int, bool]]: ...
