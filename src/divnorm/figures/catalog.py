"""Every table and figure: the function that makes it, and what it is made from."""

from dataclasses import dataclass

from divnorm.config.fields import Role


@dataclass(frozen=True)
class Entry:
    function: str  # called with the results and the path of its outputs, less their suffix
    role: Role


CATALOG = {
    "table1": Entry("divnorm.report.accuracy_table:write", "imagenet"),
    "table2": Entry("divnorm.report.accuracy_table:write", "cifar100"),
    "fig01": Entry("divnorm.figures.learning_curves:by_model", "cifar100"),
}
