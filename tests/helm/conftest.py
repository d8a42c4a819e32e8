import pytest

from tests.helm.control_plane import Namespace, control_plane


@pytest.fixture(scope="package")
def api(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("control_plane")) as api:
        yield api


@pytest.fixture
def namespace(api):
    return Namespace(api)
