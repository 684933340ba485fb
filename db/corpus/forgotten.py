"""Tell who and what was forgotten. Only digests of their ids are kept."""

from collections.abc import Iterable
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from db.common.digests import digest
from db.corpus.incoming import qualified
from db.corpus.state import SITE_NAMES
from db.corpus.tables import ForgottenRow

Kind = Literal["user", "question"]


def is_email_address(key: str) -> bool:
    """An e-mail address means one person on every site."""
    mailbox, _, host = key.partition("@")
    return bool(mailbox) and "." in host


def add_site_names(session: Session, site: str, names: Iterable[str]) -> None:
    """Let whoever was forgotten under one of `names` be forgotten in `site`."""
    known = SITE_NAMES.get(session) or {}
    inherited = {alias for name in (site, *names) for alias in (name, *known.get(name, ()))}
    SITE_NAMES.put(session, known | {site: sorted(inherited)})


class Forgotten:
    def __init__(self, session: Session) -> None:
        self._digests = set(session.scalars(select(ForgottenRow.digest)))
        self.site_names = SITE_NAMES.get(session) or {}

    def _has(self, kind: Kind, sites: Iterable[str], key: str) -> bool:
        digests = (digest(kind, qualified(site, key)) for site in sites)
        return bool(self._digests) and not self._digests.isdisjoint(digests)

    def has_user(self, site: str, key: str | None) -> bool:
        if not key:
            return False
        sites = self.site_names if is_email_address(key) else self.site_names.get(site, [])
        return self._has("user", {site, *sites}, key)

    def has_question(self, site: str, thread_id: str) -> bool:
        return self._has("question", self.site_names.get(site, [site]), thread_id)
