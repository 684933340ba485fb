"""What can go wrong with one page or row. It is counted, and the crawl goes on."""


class Skip(Exception):
    """The message is the reason under which the skipped thing is counted."""


# What reading JSON or markup of an unexpected shape raises.
SHAPE_ERRORS = (
    KeyError,
    IndexError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
    RecursionError,
)
LAYOUT_CHANGED = "records in a layout that qbuild does not know"
