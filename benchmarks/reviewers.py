"""Scripted reviewers, who know the gold labels and take each screen's shortest way to them.

A page that is neither listed nor found is pasted. Looking it up in another tab is not counted.
"""

import re

from annotation.studio.choices import title_of
from db.records import overlaps
from db.text.titles import page_url
from tests.support.screens import OwnScreen, PlainScreen

_REGIONS = """() => Htx.annotationStore.selected.serializeAnnotation()
    .filter((each) => each.type === "labels")
    .map(({ value }) => [value.start, value.end, value.labels[0]])"""
# A reviewer stops typing once the page is this high in the list.
_NOTICED = 8


class Reviewer:
    def marks(self):
        """The entity on each marked span: None for NIL, and False for a grey one."""
        regions = self.page.evaluate(_REGIONS)
        states = {"NIL": None, "NONE": False}
        return {(a, b): states.get(choice, title_of(choice) or choice) for a, b, choice in regions}

    def at(self, span):
        """Name a span as the screen's helpers do: by its words, and which of their places."""
        words, before = self.text[slice(*span)], self.visible(self.text[: span[0]])
        return words, sum((before + words).startswith(words, at) for at in range(len(before)))

    def is_right(self, span, marks):
        return span in self.pasted or marks.get(span, False) == self.gold.get(span, False)

    def review(self, text, gold):
        self.text, self.gold, self.pasted = text, gold, set()
        self.correct()
        self.submit()


class OwnReviewer(Reviewer, OwnScreen):
    def visible(self, text):
        return "".join(line for line in text.split("\n") if not line.startswith("━"))

    def wants_exception(self, span, marks):
        """Tell whether the same words stand somewhere with another label."""
        words, text = self.text[slice(*span)], self.text
        marked = [each for each in marks if text[slice(*each)].lower() == words.lower()]
        repeats = [
            found.span()
            for found in re.finditer(rf"\b{re.escape(words)}\b", text)
            if span not in marks and not any(overlaps(found.span(), each) for each in marks)
        ]
        return any(self.gold.get(e, False) != self.gold.get(span, False) for e in marked + repeats)

    def give(self, span, title):
        if title is None:
            self.moves["clicks"] += 1
            return self.page.get_by_role("button", name="NIL").first.click()
        if title not in self.options():
            if not self.page.locator(".qb-search:focus").count():
                self.press("/")
            if not self.kb.entities([title]):
                self.pasted.add(span)
                self.moves["keys"] += 1
                self.page.keyboard.insert_text(page_url(title))
                return self.choose(self.options()[0])
            for letter in title:
                self.type(letter)
                if title in self.options()[:_NOTICED]:
                    break
        return self.choose(title)

    def correct(self):
        for span, title in self.gold.items():
            if not self.is_right(span, marks := self.marks()):
                (self.click if span in marks else self.drag)(*self.at(span))
                if self.wants_exception(span, marks):
                    self.options()
                    self.moves["clicks"] += 1
                    self.page.get_by_role("button", name="Only this one").click()
                self.give(span, title)
        for span in self.marks().keys() - self.gold.keys():
            if not self.is_right(span, marks := self.marks()):
                if self.wants_exception(span, marks):
                    self.click(*self.at(span))
                    self.press(".", "Delete")
                else:
                    self.click(*self.at(span), button="right")


class PlainReviewer(Reviewer, PlainScreen):
    def visible(self, text):
        return text.replace("\n", "")

    def settle(self):
        self.page.wait_for_timeout(150)

    def unselect(self):
        if not self.page.locator(".qb-missed").is_visible():
            self.deselect()

    def give(self, span, title):
        """Choose from the list that is open, and tell whether an address must follow."""
        is_listed = title is None or self.choice(title).count()
        self.choose((title or "NIL") if is_listed else "Another page…")
        self.settle()
        if not is_listed:
            self.pasted.add(span)
        return not is_listed

    def mend(self, span, title, old):
        self.click(*self.at(old))
        self.settle()
        for side in (0, 1):
            if span[side] != old[side]:
                self.move_boundary(*self.at(span), left=not side)
                self.settle()
        if not self.is_right(span, self.marks()) and self.give(span, title):
            self.paste_page(page_url(title))

    def add(self, span, title):
        self.unselect()
        needs_address = self.give(span, title)
        self.drag(*self.at(span))
        self.settle()
        if needs_address:
            self.click(*self.at(span))
            self.paste_page(page_url(title))

    def correct(self):
        for span, title in self.gold.items():
            if not self.is_right(span, marks := self.marks()):
                near = [e for e in marks if overlaps(e, span) and (e == span or e not in self.gold)]
                for extra in near[1:]:
                    self.remove(extra)
                self.mend(span, title, near[0]) if near else self.add(span, title)
        for span, mark in self.marks().items():
            if span not in self.gold and mark is not False:
                self.remove(span)

    def remove(self, span):
        self.click(*self.at(span))
        self.settle()
        self.press("Backspace")
        self.settle()
