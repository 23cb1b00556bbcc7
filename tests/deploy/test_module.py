"""What needs no server: the module's form, and its own tests with a mock provider."""

import re

import pytest


@pytest.fixture(scope="module", autouse=True)
def provider(module):
    with module.one_provider():
        yield


def test_the_format(module):
    module.run("fmt", "-check", "-diff", "-recursive")


def test_it_is_valid(module):
    assert "Warning" not in module.run("validate").stdout


def test_with_a_mock_provider(module):
    runs = sum(file.read_text().count('\nrun "') for file in module.folder.glob("tests/*.hcl"))
    assert re.search(rf"\b{runs} passed, 0 failed", module.run("test").stdout)
