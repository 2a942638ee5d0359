"""Notebooks as Jupyter writes them."""

import json


def notebook(*sources, printed="1"):
    """Each cell has been run, and has an output."""
    cells = [
        {
            "cell_type": "code",
            "execution_count": number,
            "id": f"cell-{source.split()[0]}",
            "metadata": {},
            "outputs": [{"name": "stdout", "output_type": "stream", "text": [f"{printed}\n"]}],
            "source": source.splitlines(keepends=True),
        }
        for number, source in enumerate(sources, 1)
    ]
    metadata = {"language_info": {"name": "python"}}
    whole = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(whole, indent=1) + "\n"


def sources(path):
    return ["".join(cell["source"]) for cell in json.loads(path.read_text())["cells"]]


def outputs(path):
    cells = json.loads(path.read_text())["cells"]
    return ["".join(o["text"][0] for o in cell["outputs"]).strip() for cell in cells]


def rewriting(name, text):
    """A cell that writes the file as a program would."""
    return f"open({name!r}, 'w').write({text!r})"
