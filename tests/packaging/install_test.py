"""Makes the .deb, and uses what is in it from outside the source and the build."""

import re
import shutil

import pytest

from tests.support.cluster import serve
from tests.support.commands import output_of
from tests.support.manual import examples
from tests.support.paths import BUILD, IS_SANITIZED, ROOT
from tests.support.text_models import tiny_text_model

pytestmark = pytest.mark.skipif(
    IS_SANITIZED, reason="a sanitized library needs a sanitized program"
)


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("dpkg-shlibdeps is not installed")
    folder = tmp_path_factory.mktemp("deb")
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    (package,) = folder.glob("lockstep_*.deb")
    return package


@pytest.fixture(scope="module")
def prefix(deb):
    output_of("dpkg-deb", "--extract", deb, deb.parent / "root")
    return deb.parent / "root" / "usr"


def test_the_package_names_its_dependencies(deb):
    depends = output_of("dpkg-deb", "--field", deb, "Depends")
    for needed in ("ca-certificates", "libgrpc++", "libhwy", "libcurl"):
        assert needed in depends
    assert not re.search("cuda|nccl|python|torch|lockstep", depends)


def test_it_has_completion_for_each_shell(prefix):
    for shell, path in [
        ("bash", "bash-completion/completions/lockstep"),
        ("zsh", "zsh/vendor-completions/_lockstep"),
        ("fish", "fish/vendor_completions.d/lockstep.fish"),
    ]:
        script = output_of(prefix / "bin/lockstep", "completion", shell)
        assert (prefix / "share" / path).read_text() == script


def test_a_project_generates_in_process_and_through_remote(prefix, tmp_path):
    project = shutil.copytree(prefix / "share/doc/lockstep/examples/cpp", tmp_path / "project")
    # Its own header, of a name that Lockstep has too.
    (project / "core").mkdir()
    (project / "core/options.h").write_text("#error This is the project's.\n")
    # Every header, and the manual's example, must compile and link too.
    headers = (path.relative_to(prefix / "include") for path in prefix.glob("include/**/*.h"))
    (example,) = examples("api.md", "cpp")
    (project / "more.cc").write_text("".join(f"#include <{h}>\n" for h in headers) + example.code)
    with (project / "CMakeLists.txt").open("a") as file:
        file.write("target_sources(ask PRIVATE more.cc)\ninclude_directories(.)\n")
    build = tmp_path / "build"
    output_of("cmake", "-G", "Ninja", "-S", project, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", build)
    assert str(ROOT) not in output_of("ldd", build / "ask")

    model = tiny_text_model(tmp_path)
    local = output_of(build / "ask", model, "Hi", cwd=tmp_path)
    with serve(model, program=prefix / "bin/lockstep") as server:
        remote = output_of(build / "ask", "", "Hi", server.address)
        flags = ("--grpc", server.address, "--max-tokens", 40)
        chat = output_of(prefix / "bin/lockstep", "chat", *flags, input="Hi\n")
    assert local.strip()
    assert local == remote
    assert local.strip() in chat
