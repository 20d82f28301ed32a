"""The one sum behind the window products, and the shapes of its three arrays.

    sum of image[boundary(position * stride + tap * dilation - lo)] * weights[tap, position]
        * values[position]

A product is the derivative of this sum by one of the arrays, its *target*, and reads the other two.
So the transposes of each product are the other two.
"""

import dataclasses
import enum
from collections.abc import Sequence

from jaxpad._core.index_map import CellAxis, IndexMap, addressable
from jaxpad._core.rules import Shape, Window


class Role(enum.Enum):
    """Each array, with the name of the product that writes it."""

    IMAGE = "window_spread"
    WEIGHTS = "window_dot"
    VALUES = "window_sum"

    def __repr__(self) -> str:
        return self.name.lower()


@dataclasses.dataclass(frozen=True)
class Product:
    """The weights have the cells' axes, and the other two the image's.

    Any one array may have size 1 on a pass-through axis, and the weights on a position axis.
    """

    index_map: IndexMap
    target: Role
    summed: tuple[int, ...] = ()  # the image axes on which the target has size 1

    @property
    def operands(self) -> list[Role]:
        return [role for role in Role if role is not self.target]

    @property
    def windows(self) -> list[tuple[int, int, Window]]:
        """Each window's position axis and tap axis among the cells, and its rule."""
        cells = self.index_map.cell_axes
        return [
            (cells.index(CellAxis(axis, False)), cells.index(CellAxis(axis, True)), rule)
            for axis, rule in self.index_map.windows.items()
        ]

    def axes(self, role: Role) -> list[CellAxis]:
        return [c for c in self.index_map.cell_axes if role is Role.WEIGHTS or not c.is_tap]

    def is_summed(self, axis: CellAxis) -> bool:
        return not axis.is_tap and axis.image_axis in self.summed

    def in_cell_rank(self, role: Role, shape: Shape) -> Shape:
        """An array's shape, with size 1 on the tap axes that it lacks."""
        sizes = dict(zip(self.axes(role), shape, strict=True))
        return tuple(sizes.get(axis, 1) for axis in self.index_map.cell_axes)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        first, second = (
            dict(zip(self.axes(role), shape, strict=True))
            for role, shape in zip(self.operands, shapes, strict=True)
        )

        def size(axis: CellAxis) -> int:
            if self.is_summed(axis):
                return 1
            if not (rule := self.index_map.rules[axis.image_axis]):
                return second[axis] if first[axis] == 1 else first[axis]
            if axis.is_tap:
                return rule.taps
            return rule.size if self.target is Role.IMAGE else rule.positions

        return addressable(map(size, self.axes(self.target)))

    def transposed(self, target: Role, shape: Shape) -> "Product":
        """The product that writes another of the arrays, which has this shape."""
        summed = [
            axis
            for (axis, is_tap), size in zip(self.axes(target), shape, strict=True)
            if size == 1
            and not is_tap
            and (target is Role.WEIGHTS or not self.index_map.rules[axis])
        ]
        return Product(self.index_map, target, tuple(summed))
