"""What Remand raises, and what a function may raise to word its own failure."""

from collections.abc import Mapping
from typing import Literal, get_args

FailureClass = Literal["data", "transient", "fatal"]


class Error(Exception):
    """The base of all that Remand raises. It is never put to a policy."""


class ConfigError(Error):
    """The config, or a policy that it names, is wrong."""


class StoreError(Error):
    """The error table could not be used. A record that was being handled is not kept."""


class NotForwarded(Error):
    """Rows are safe in the local store, but have not reached the fleet's table."""


class Escalated(Error):
    """The job should stop. The text holds nothing of the record.

    `kind` is `decided`, `fatal`, `no_payload`, `retries_exhausted`, `policy_fault` or
    `over_budget`. `row` is the id of the row that holds the failure, if one does.
    """

    def __init__(self, message: str, kind: str, row: str | None) -> None:
        super().__init__(message, kind, row)
        self.kind = kind
        self.row = row

    def __str__(self) -> str:
        return str(self.args[0])


class Failure(Exception):
    """A failure in your own words. Raise it, or return it from a table's `describe`.

    `columns` are those at fault, with their raw values. `attributes` are never redacted, so keep
    the record's data out of them. In a batch, `index` is the place of the bad record in this write.
    """

    def __init__(
        self,
        code: str,
        message: str = "",
        *,
        class_: FailureClass = "data",
        columns: Mapping[str, object] | None = None,
        attributes: Mapping[str, object] | None = None,
        index: int | None = None,
    ) -> None:
        super().__init__(code, message)
        if class_ not in get_args(FailureClass):
            # A ValueError would be recorded as the record's fault.
            raise Error(f"class_ is {class_!r}; expected 'data', 'transient' or 'fatal'")
        self.code = code
        self.message = message
        self.class_ = class_
        self.columns = dict(columns or {})
        self.attributes = dict(attributes or {})
        self.index = index

    def __str__(self) -> str:
        return str(self.message or self.code)
