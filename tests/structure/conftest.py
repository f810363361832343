import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def limit_blas_threads():
    """Use one BLAS thread, as a run does. More are slower on such small matrices."""
    with threadpool_limits(1):
        yield
