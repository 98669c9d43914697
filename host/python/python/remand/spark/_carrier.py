"""The one frame in which a task's results, rows and counts all come back.

It has the columns of the user's schema, and two more. A result has null in both.
"""

KIND = "__remand_kind"
TEXT = "__remand_text"

# The kinds. A row's text is its JSON.
ROW = 1
# Its text is a JSON object with the escalation's `kind`, `message` and `row`.
ESCALATION = 2
# The last of each task. Its text is a JSON array in the order of `Counts`.
COUNTS = 3
