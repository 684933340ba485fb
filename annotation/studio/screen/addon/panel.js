// Beside the thread: how far the work is, and the selected mention's choices or else the keys.
import { Chooser } from "./chooser.js";
import { element } from "./elements.js";
import { NIL, NONE, OPEN } from "./task.js";

const HELP = [
  ["Tab or →, ←", "Next and previous mention"],
  ["U", "Next uncertain mention"],
  ["1 to 0", "Choose a page; with Shift, the 11th to 20th"],
  ["/", "Search for any page, or name a new entity"],
  ["N", "NIL: it has no page"],
  ["X or right click", "Not a mention"],
  ["O", "Decide this one alone, and not every mention of the name"],
  ["+ or select words", "Add a mention, or redraw one"],
  ["Shift+↑, ↓", "Move its start by a letter"],
  ["Shift+←, →", "Move its end by a letter"],
  ["Z", "Undo"],
  ["Ctrl+Enter", "Submit"],
];

function button(key, words, onclick, isPressed) {
  const state = { onclick, ariaPressed: String(Boolean(isPressed)) };
  return element("button", state, key && element("kbd", {}, key), words);
}

function warningAbout(draft) {
  if (!draft.hasFailed || draft.isSaved) return "";
  return draft.isInBrowser
    ? "The server does not take your work. This browser keeps it until then."
    : "Your work is not saved. Keep this page open until the server is back.";
}

export class Panel {
  shownSpan = null;

  constructor(review, draft) {
    Object.assign(this, { review, draft, chooser: new Chooser(review) });
    this.status = element("p", { className: "qb-status" });
    this.warning = element("p", { className: "qb-problem qb-unsaved", role: "alert" });
    this.head = element("div", { className: "qb-head" });
    this.notes = element("div", { className: "qb-notes" });
    const row = ([key, effect]) => [element("kbd", {}, key), element("span", {}, effect)];
    this.help = element("div", { className: "qb-help" }, ...HELP.flatMap(row));
    const parts = [this.status, this.warning, this.head, this.notes, this.chooser.node, this.help];
    this.node = element("aside", { className: "qb-side" }, ...parts);
  }

  render() {
    const { current } = this.review;
    this.renderStatus();
    this.help.hidden = Boolean(current);
    this.head.hidden = this.notes.hidden = !current;
    if (current) this.renderHead(current);
    const span = String([current?.start, current?.end]);
    if (span === this.shownSpan) return this.chooser.render();
    this.shownSpan = span;
    this.chooser.form.close();
    this.chooser.closeBox();
  }

  renderStatus() {
    const { review, draft } = this;
    const uncertain = review.editable.filter((mention) => review.isUncertain(mention)).length;
    const open = review.editable.filter(({ choice }) => choice === OPEN).length;
    const saving = draft.isSaved ? "saved" : "saving…";
    this.status.textContent = `${uncertain - open} uncertain, ${open} undecided · ${saving}`;
    this.warning.textContent = warningAbout(draft);
  }

  renderHead(mention) {
    const { review, chooser } = this;
    const count = review.affected.length;
    const reach = count > 1 && element("small", {}, ` changes ${count} mentions`);
    this.head.replaceChildren(
      element("h4", {}, element("bdi", {}, review.task.words(mention)), reach),
      button("N", "NIL", () => review.decide(NIL), mention.choice === NIL),
      button("X", "Not a mention", () => review.decide(NONE), mention.choice === NONE),
      button("O", "Only this one", () => review.toggleAlone(), mention.isAlone),
      button("", "New entity…", () => chooser.form.open(mention)),
    );
    const notes = review.task.askedAbout(mention)?.notes ?? [];
    this.notes.replaceChildren(
      ...notes.map(([who, what]) => element("p", {}, `${who}: `, element("b", {}, what))),
    );
  }
}
