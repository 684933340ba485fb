// Beside the thread: how far the work is, and the selected mention's choices or else the keys.
import { Chooser } from "./chooser.js";
import { element } from "./elements.js";
import { NIL, NONE, OPEN } from "./task.js";

const HELP = [
  ["Tab or →, ←", "Next and previous mention"],
  ["Space", "Next uncertain mention"],
  ["1 to 0", "Choose a page; with Shift, the 11th to 20th"],
  ["Any letter, or /", "Search for any page, or name a new entity"],
  ["Minus", "NIL: it has no page"],
  ["Delete or right click", "Not a mention"],
  ["Period", "Decide this one alone, and not every mention of the name"],
  ["+ or select words", "Add a mention, or redraw one"],
  ["Shift+↑, ↓", "Move its start by a letter"],
  ["Shift+←, →", "Move its end by a letter"],
  ["Ctrl+Z", "Undo"],
  ["Ctrl+Enter", "Submit"],
];

function button(key, words, onclick, isPressed) {
  const state = { onclick, ariaPressed: isPressed === undefined ? null : String(isPressed) };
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

  constructor(review, draft, submit) {
    Object.assign(this, { review, draft, submit, chooser: new Chooser(review) });
    this.status = element("p", { className: "qb-status" });
    this.warning = element("p", { className: "qb-problem qb-unsaved", role: "alert" });
    this.head = element("div", { className: "qb-head" });
    this.notes = element("div", { className: "qb-notes" });
    const row = ([key, effect]) => [element("kbd", {}, key), element("span", {}, effect)];
    this.help = element("div", { className: "qb-help" }, ...HELP.flatMap(row));
    this.undo = button("Ctrl+Z", "Undo", () => review.undo());
    const top = element("div", { className: "qb-top" }, this.status, this.undo);
    const parts = [top, this.warning, this.head, this.notes, this.chooser.node, this.help];
    this.node = element("aside", { className: "qb-side" }, ...parts);
  }

  render() {
    const { current } = this.review;
    this.renderStatus();
    this.undo.disabled = !this.review.past.length;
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
    const left = `${uncertain - open} uncertain, ${open} undecided`;
    this.status.textContent = `${review.task.isSample ? "Is this link right?" : left} · ${saving}`;
    this.warning.textContent = warningAbout(draft);
  }

  renderHead(mention) {
    const { review, chooser } = this;
    const count = review.affected.length;
    const reach = count > 1 && element("small", {}, ` changes ${count} mentions`);
    const choose = (key, words, choice) =>
      button(key, words, () => review.decide(choice), mention.choice === choice);
    const choices = [choose("Minus", "NIL", NIL), choose("Del", "Not a mention", NONE)];
    const buttons = review.task.isSample
      ? [button("Enter", "Right", this.submit), ...choices, choose("?", "Wrong page", OPEN)]
      : [
          ...choices,
          button("Period", "Only this one", () => review.toggleAlone(), !!mention.isAlone),
        ];
    this.head.replaceChildren(
      element("h4", {}, element("bdi", {}, review.task.words(mention)), reach),
      ...buttons,
      button("", "New entity…", () => chooser.form.open(mention, chooser.box.value.trim())),
    );
    const notes = review.task.askedAbout(mention)?.notes ?? [];
    this.notes.replaceChildren(
      ...notes.map(([who, what]) => element("p", {}, `${who}: `, element("b", {}, what))),
    );
  }
}
