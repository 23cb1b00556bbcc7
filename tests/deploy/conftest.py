import pytest
from fresh_root import CHECKOUT, Root, copy_context
from opentofu import Module


def follow_dockerfile(root):
    """Does what an engine would, with the fresh root for the base image. Gives the working folder."""
    workdir = "/"
    for line in (CHECKOUT / "Dockerfile").read_text().splitlines():
        match line.split(maxsplit=1):
            case ["COPY", paths]:
                source, destination = paths.split()
                assert source == "."
                copy_context(root / destination)
            case ["RUN", command]:
                root.run("sh", "-c", command, cwd=workdir)
            case ["WORKDIR", workdir]:
                (root / workdir).mkdir(exist_ok=True)
            case [instruction, *_]:
                assert instruction in ("#", "ARG", "FROM", "CMD")
    return workdir


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    root = Root(tmp_path_factory.mktemp("image") / "root")
    try:
        root.create()
        root.workdir = follow_dockerfile(root)
        yield root
    finally:
        root.remove()


@pytest.fixture(scope="session")
def module(tmp_path_factory):
    return Module(tmp_path_factory.mktemp("tofu"))
