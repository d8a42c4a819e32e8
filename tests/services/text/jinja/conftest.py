import pytest

from tests.services.text.jinja.renderers import CONFIG, Lockstep, Transformers


@pytest.fixture
def lockstep():
    with Lockstep.start() as process:
        yield Lockstep(process)
        process.kill()


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    return Transformers(tmp_path_factory.mktemp("tokenizer"), CONFIG)
