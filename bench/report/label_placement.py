"""Find room for the labels of a plot. All lengths are in the plot's own pixels, with y running downwards."""

from typing import NamedTuple

import numpy as np

LINE_HEIGHT = 14
_LETTER_WIDTH = 7.2
"""A generous mean width of a label's letters. The true one depends on the reader's fonts."""

_DISTANCES = (7, 20, 38, 62, 90)
_DIRECTIONS = ((1, 0), (-1, 0), (0, -1), (0, 1), (1, 1), (1, -1), (-1, -1), (-1, 1))
_COST_OF_A_PIXEL_OF_DISTANCE = 0.25
_COST_OF_A_COVERED_PIXEL = 2
_MARGIN = 3


class Box(NamedTuple):
    """A rectangle, by its edges."""

    left: float
    top: float
    right: float
    bottom: float


class Label(NamedTuple):
    """A label in its place.

    Attributes:
        text: What it says.
        box: The room that it takes.
        point: The x and y of the point that it names.
        is_far: Whether it needs a line to that point.
    """

    text: str
    box: Box
    point: tuple[float, float]
    is_far: bool

    @property
    def nearest_edge(self) -> tuple[float, float]:
        """The x and y of the place on the label's edge that is nearest to its point."""
        x, y = self.point
        return min(max(x, self.box.left), self.box.right), min(max(y, self.box.top), self.box.bottom)


class LabelPlacer:
    """Places labels one after another, each where it hides least of what is there already.

    Args:
        frame: The room that labels must stay in.
    """

    def __init__(self, frame: Box) -> None:
        self._frame = frame
        self._taken: list[Box] = []
        self._marks = np.empty((0, 2))
        self._costs_of_marks = np.empty(0)

    def avoid_box(self, box: Box) -> None:
        """Keep later labels out of a rectangle."""
        self._taken.append(box)

    def avoid_points(self, points: np.ndarray, cost: float) -> None:
        """Make a later label pay `cost` for each of these points, [points, 2], that it covers."""
        self._marks = np.vstack([self._marks, points])
        self._costs_of_marks = np.concatenate([self._costs_of_marks, np.full(len(points), cost)])

    def place(self, text: str, points: np.ndarray, *, takes_room: bool = True) -> Label:
        """Put a label beside one of the points that it names.

        Args:
            text: What it says.
            points: The points, [points, 2].
            takes_room: Whether later labels must avoid it.

        Returns:
            The label.
        """
        size = np.array([_LETTER_WIDTH * len(text), LINE_HEIGHT])
        directions = np.tile(_DIRECTIONS, (len(_DISTANCES) * len(points), 1))
        distances = np.tile(np.repeat(_DISTANCES, len(_DIRECTIONS)), len(points))
        anchors = np.repeat(points, len(_DISTANCES) * len(_DIRECTIONS), axis=0)
        steps = directions / np.linalg.norm(directions, axis=1, keepdims=True) * distances[:, None]
        centres = anchors + steps + directions * size / 2
        boxes = np.hstack([centres - size / 2, centres + size / 2])

        costs = _COST_OF_A_PIXEL_OF_DISTANCE * distances + self._cost_of_hidden_marks(boxes)
        costs += _COST_OF_A_COVERED_PIXEL * (size.prod() - _shared_area(boxes, self._frame))
        for box in self._taken:
            costs += _COST_OF_A_COVERED_PIXEL * _shared_area(boxes, box)

        best = costs.argmin()
        label = Label(text, Box(*boxes[best]), tuple(anchors[best]), is_far=distances[best] > _DISTANCES[0])
        if takes_room:
            self.avoid_box(label.box)
        return label

    def _cost_of_hidden_marks(self, boxes: np.ndarray) -> np.ndarray:
        """Return what each box, [boxes, 4], pays for the points that lie under it."""
        is_past_start = self._marks > boxes[:, None, :2] - _MARGIN
        is_before_end = self._marks < boxes[:, None, 2:] + _MARGIN
        return (is_past_start & is_before_end).all(axis=2) @ self._costs_of_marks


def _shared_area(boxes: np.ndarray, other: Box) -> np.ndarray:
    """Return the area that each box, [boxes, 4], has in common with another."""
    widths = np.minimum(boxes[:, 2], other.right) - np.maximum(boxes[:, 0], other.left)
    heights = np.minimum(boxes[:, 3], other.bottom) - np.maximum(boxes[:, 1], other.top)
    return widths.clip(min=0) * heights.clip(min=0)
