import pytest

from support.cells import more, printed, unload
from support.environments import CART
from support.model import cell

pytestmark = pytest.mark.quick


@pytest.fixture
def shop(warm):
    (warm.project / "shop").mkdir()
    (warm.project / "shop/__init__.py").touch()
    (warm.project / "shop/cart.py").write_text(CART)
    (warm.project / "shop/bill.py").write_text("from shop.cart import RATE\nDUE = 10 * RATE\n")
    return warm


def change(prime, old, new):
    file = prime.project / "shop/cart.py"
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("imports", "use"),
    [
        ("import shop.bill", "shop.bill.DUE"),
        ("from shop import bill as b", "b.DUE"),
        ("from shop.bill import DUE as due", "due"),
        ("from shop.bill import *", "DUE"),
        ("from shop.cart import total\ndef mine(): return total(10)", "mine()"),
    ],
)
def test_the_next_cell_runs_the_new_code(shop, imports, use):
    assert shop.cells(f"{imports}\n{use}") == ["20"]
    change(shop, "RATE = 2", "RATE = 3")
    note = "[shop/cart.py changed, so the project's modules are imported afresh.]"
    assert more(shop, use, use) == [f"{note}\n30", "30"]
    unload(shop)
    change(shop, "RATE = 3", "RATE = 4")
    assert more(shop, use)[0].endswith("]\n40")
    change(shop, "RATE = 4", "RATE = 5")
    assert more(shop, use) == [f"{note}\n50"]


def test_an_edit_in_the_cell_that_imported_it_counts(shop):
    code = "import shop.cart\n!sed -i s/2/3/ shop/cart.py"
    assert shop.cells(code, "shop.cart.RATE")[1].endswith("\n3")


def test_a_folder_with_no_init_file_is_renewed_too(shop):
    (shop.project / "shop/__init__.py").unlink()
    shop.cells("import shop.bill\nfrom shop import cart")
    change(shop, "RATE = 2", "RATE = 3")
    assert more(shop, "shop.bill.DUE, cart.RATE")[0].endswith("\n(30, 3)")


def test_values_that_hold_old_code_are_named_and_the_users_own_are_kept(shop):
    shop.cells("from shop.cart import Cart, RATE\ncarts = {'a': [Cart()]}\nRATE = 7\nrows = [1]")
    change(shop, "return 1", "return 9")
    (output,) = more(shop, "Cart().size(), RATE")
    assert "[These hold the old code, so make them again: carts.]" in output
    assert output.endswith("(9, 7)")


def test_broken_code_is_reported_and_the_old_does_not_run(shop):
    shop.cells("from shop.cart import total")
    change(shop, "RATE = 2", "RATE = (")
    broken, unrelated = more(shop, "total(1)", "1")
    assert "Undefined until this imports again: total. shop.cart: SyntaxError" in broken
    assert "NameError" in broken and unrelated == "1"
    change(shop, "RATE = (", "RATE = 4")
    assert more(shop, "total(1)") == ["4"]


def test_a_program_sees_an_edit_within_the_same_second(shop):
    run = "!python3 -c 'import shop.cart as c; print(c.RATE)'"
    edits = (f"await edit('shop/cart.py', '= {n}', '= {n + 1}')\n{run}" for n in range(2, 6))
    assert printed(shop.cells("\n".join(edits))[0]).split() == ["3", "4", "5", "6"]


def test_a_cell_that_edits_and_then_calls_runs_the_new_code(shop):
    _, output = shop.cells(
        "from shop.cart import total",
        "for n in (2, 3):\n"
        "    await edit('shop/cart.py', f'RATE = {n}', f'RATE = {n + 1}')\n"
        "    print(total(1))\n"
        "!sed -i s/4/5/ shop/cart.py\n"
        "total(1)",
    )
    assert [line for line in output.splitlines() if line[0] != "["] == ["3", "4", "5"]


def test_pytest_in_the_kernel_tests_the_new_code(shop):
    test = shop.project / "test_it.py"
    test.write_text("import shop.cart\ndef test_it():\n    assert shop.cart.RATE == 2\n")
    run = "import pytest\n_ = pytest.main(['-q', '-p', 'no:cacheprovider'])"
    assert "1 passed" in shop.cells(run)[0]
    change(shop, "RATE = 2", "RATE = 3")
    assert "1 failed" in more(shop, run)[0]
    test.write_text(test.read_text().replace("== 2", "== 3.0"))
    assert "1 passed" in more(shop, run)[0]


@pytest.mark.parametrize(
    "code",
    [
        "import atexit\natexit.register(__import__('shop.cart').cart.total, 1)",
        "%run shop/cart.py",
    ],
    ids=["a-library", "run"],
)
def test_old_code_that_cannot_be_renewed_is_named_after_every_edit(shop, code):
    shop.cells(code)
    for n in (2, 3):
        change(shop, f"RATE = {n}", f"RATE = {n + 1}")
        told, quiet = more(shop, "1", "1")
        assert "[Still in memory, and may run as it was: shop/cart.py." in told and quiet == "1"


def test_an_import_that_hangs_costs_one_cell(shop):
    shop.cells("from shop.cart import total")
    change(shop, "RATE = 2", "while True: pass")
    hung, _, fixed = more(
        shop,
        cell("1", timeout=1),
        "await edit('shop/cart.py', 'while True: pass', 'RATE = 4')",
        "total(1)",
    )
    assert "importing total did not finish" in hung and fixed == "4"
