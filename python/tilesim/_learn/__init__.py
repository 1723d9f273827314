"""`tilesim learn`."""


def main(words: list[str]) -> int:
    raise NotImplementedError("`learn` is not built yet")
