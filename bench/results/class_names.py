"""What a class or task is called in words, such as "active" for the class that HIV's table calls 1."""

import re

from bench.results.board import Results

_CLASS_TITLES = {
    ("HIV", "HIV_active"): {"0": "inactive", "1": "active"},
    ("BBBP", "p_np"): {"0": "non-penetrant", "1": "penetrant"},
    ("BACE", "Class"): {"0": "inactive", "1": "active"},
}
"""What the numbered classes of the built-in tables of molecules mean, by the dataset and its label column."""
_LABEL_COLUMN_IN_A_NOTE = re.compile(r"the classes .* from (['\"])(?P<column>.*)\1$")
_ANSWERS_THAT_NEED_THEIR_QUESTION = re.compile(r"[-+0-9.]+|true|false|yes|no|y|n", re.IGNORECASE)


def class_title(name: str, dataset: str, results: Results) -> str:
    """Say what a class stands for, where its name in the tables is only a number or a yes or no.

    Args:
        name: The class or task, as `classes.csv` names it.
        dataset: The name of its dataset.
        results: A board that has the dataset.

    Returns:
        A word such as "active" for a built-in table of molecules, "toxic = 1" for another table, and otherwise `name`.
    """
    for note in results.about["datasets"].get(dataset, {}).get("notes", []):
        match = _LABEL_COLUMN_IN_A_NOTE.search(note)
        if match and _ANSWERS_THAT_NEED_THEIR_QUESTION.fullmatch(name):
            column = match["column"]
            known_titles = _CLASS_TITLES.get((dataset, column), {})
            return known_titles.get(name, f"{column} = {name}")
    return name


def describe_class(title: str, group_word: str) -> str:
    """Name a class or task within a sentence, as in "class 3" or "the class “active”".

    Args:
        title: What `class_title` returned for it.
        group_word: "class" or "task".
    """
    return f"{group_word} {title}" if title.isdigit() else f"the {group_word} “{title}”"
