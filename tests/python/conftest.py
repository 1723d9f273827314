import pytest
import tilesim

# Before any test imports Triton or PyTorch.
tilesim.enable()


@pytest.fixture(autouse=True)
def plain_session():
    """A test may call `tilesim.enable` with other options; the next one starts afresh."""
    yield
    tilesim.enable()
