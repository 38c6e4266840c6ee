from ops_page import PAGE, render


def test_the_page_of_ops_is_current():
    assert PAGE.read_text() == render(), "run: python test/torch/ops_page.py"
