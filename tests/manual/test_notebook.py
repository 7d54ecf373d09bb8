from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[2] / "examples"


def outputs_of(name):
    notebook = nbformat.read(EXAMPLES / name, as_version=4)
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": str(EXAMPLES)}}).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def test_the_tour_shows_each_of_its_steps():
    shown = str(outputs_of("tour.ipynb"))
    assert all(part in shown for part in ("15 June", "grams", "<history id=", "7391", "Forgot"))


@pytest.mark.slow
def test_the_comparison_shows_its_tables_and_plots():
    shown = [output.get("data", {}) for output in outputs_of("backends.ipynb")]
    assert any("<mark>" in data.get("text/html", "") for data in shown)
    assert any("image/png" in data for data in shown)


@pytest.mark.slow
def test_the_evaluation_of_csv_files_ends_in_a_plot():
    shown = [output.get("data", {}) for output in outputs_of("evaluate.ipynb")]
    assert any("missed" in data.get("text/plain", "") for data in shown)
    assert "image/png" in shown[-1]
