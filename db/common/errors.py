"""Failures that the user can mend. Each message gives the cause and the next step."""


class QbuildError(Exception):
    """The base of every error that is shown as a message and not as a traceback."""


class BadInputError(QbuildError):
    """A file, option or setting cannot be used as it is."""


class MissingStepError(QbuildError):
    """A stage was run before the one that it needs."""


class NewerFormatError(QbuildError):
    """A file was written by a newer qbuild. It is left untouched."""

    def __init__(self, what: object, found: object) -> None:
        # A worker's error is made anew from these arguments in the main process.
        super().__init__(what, found)

    def __str__(self) -> str:
        what, found = self.args
        return (
            f"{what} was written by a newer qbuild (format {found}) and was left untouched. "
            "Upgrade qbuild to open it."
        )


class ServiceError(QbuildError):
    """A site, server or model hub refused a request or could not be reached."""


class ResourceError(QbuildError):
    """Memory, disk space, a lock or an optional library is not to be had."""


def first_line(error: BaseException) -> str:
    """Return the gist of another library's error, to quote in a message of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]
