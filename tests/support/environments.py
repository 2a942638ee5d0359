"""Projects with a Python environment of their own, made with the tools that users have."""

import subprocess

from support.programs import CACHE, program

PYPROJECT = """\
[build-system]
requires = ["{backend}"]
build-backend = "{module}"

[project]
name = "shop"
version = "1.0"

[project.scripts]
shop-total = "shop.cart:main"
"""
BACKENDS = {"setuptools": "setuptools.build_meta", "hatchling": "hatchling.build"}
CART = """\
RATE = 2


class Cart:
    def size(self):
        return 1


def total(price):
    return price * RATE


def main():
    print(total(1))
"""


def python(version):
    return str(CACHE / "pythons" / version / "bin" / "python")


def uv(prime, *arguments):
    """With the tests' own cache, which spares downloads."""
    subprocess.run([program("uv"), "--quiet", *map(str, arguments)], cwd=prime.project, check=True)


def make_venv(prime, version="3.11", at=".venv", *packages):
    uv(prime, "venv", "--clear", "--python", python(version), at)
    if packages:
        uv(prime, "pip", "install", "--python", f"{at}/bin/python", *packages)
    return prime.project / at


def make_shop(prime, version="3.11", backend="setuptools", layout="src", at=".venv"):
    """A repository with the package `shop`, installed as editable beside pytest."""
    files = {
        "pyproject.toml": PYPROJECT.format(backend=backend, module=BACKENDS[backend]),
        ".gitignore": "*.egg-info\n__pycache__\n_version.py\n",
        f"{layout}/shop/__init__.py": "from shop._version import VERSION\n",
        f"{layout}/shop/_version.py": "VERSION = 1\n",
        f"{layout}/shop/cart.py": CART,
        "tests/test_cart.py": "from shop.cart import total\n\n\ndef test_it():\n"
        "    assert total(3) == 6\n",
    }
    for name, text in files.items():
        (prime.project / name).parent.mkdir(parents=True, exist_ok=True)
        (prime.project / name).write_text(text)
    prime.git("init", "-q", "-b", "main")
    prime.git("add", "-A")
    prime.git("commit", "-qm", "Start")
    return make_venv(prime, version, at, "pytest", "-e", ".")
