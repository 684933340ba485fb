// The thread beside its panel, and the keys that work them.
//
// No letter is a command, so that typing a word only ever searches.
import { isLetter, keyName } from "./keys.js";
import { Panel } from "./panel.js";
import { NIL, NONE, OPEN } from "./task.js";
import { ThreadView } from "./thread.js";

// A letter that follows a digit or sign this soon is part of one word with it, as in "3M".
const WORD_MILLISECONDS = 800;
const CONTROLS = "button, a, input, label, .qb-mention, .qb-tag, .qb-side";

export class Screen {
  // The digits and signs that were just pressed, and how many edits came before them.
  recent = null;
  // Set while a key waits for a list. Later keys wait behind it, and so keep their order.
  backlog = null;

  constructor(review, draft) {
    Object.assign(this, { review, draft, thread: new ThreadView(review) });
    this.panel = new Panel(review, draft, () => this.submit());
    this.chooser = this.panel.chooser;
    draft.onStatus = () => this.panel.renderStatus();
    review.onDecide = () => this.submitSoon();
    review.onChange = () => {
      this.thread.render();
      this.panel.render();
    };
  }

  start(host) {
    this.host = host;
    host.replaceChildren(this.thread.node, this.panel.node);
    const { editable, task } = this.review;
    this.review.select(editable.find(({ choice }) => task.isSample || choice === OPEN));
  }

  // What was typed for a new entity is added first, and the thread then waits to be looked at.
  submit() {
    const { form } = this.chooser;
    return form.isOpen ? form.node.requestSubmit() : this.draft.submit();
  }

  // A sample's task is done with one decision, unless that turns out to start a word.
  submitSoon() {
    const { review } = this;
    const { mentions } = review;
    const submit = () => review.mentions === mentions && this.draft.submit();
    if (review.task.isSample) setTimeout(submit, WORD_MILLISECONDS);
  }

  // A click on blank space deselects, which brings the list of keys back.
  onRelease({ target, button }) {
    const { review, chooser } = this;
    this.recent = null;
    if (button !== 0 || !getSelection().isCollapsed) return;
    const isBlank = target.closest?.(".lsf-main-content") && !target.closest(CONTROLS);
    if (isBlank && !chooser.form.isOpen && !review.task.isSample) review.select(null);
  }

  close() {
    this.host.replaceChildren();
    this.draft.close();
  }

  boxAction({ key, shiftKey }) {
    const { chooser, review } = this;
    const leave = () => {
      if (!chooser.box.value && !chooser.isAdding) review.select(null);
      chooser.closeBox();
    };
    return {
      Enter: () => chooser.choose(),
      ArrowDown: () => chooser.moveCursor(1),
      ArrowUp: () => chooser.moveCursor(-1),
      Tab: () => review.step(shiftKey ? -1 : 1),
      Escape: leave,
    }[key];
  }

  shiftedAction(name) {
    const { review } = this;
    return {
      Tab: () => review.step(-1),
      ArrowUp: () => review.resize("start", -1),
      ArrowDown: () => review.resize("start", 1),
      ArrowLeft: () => review.resize("end", -1),
      ArrowRight: () => review.resize("end", 1),
    }[name];
  }

  plainAction(name) {
    const { review, chooser } = this;
    return {
      Tab: () => review.step(1),
      ArrowRight: () => review.step(1),
      ArrowLeft: () => review.step(-1),
      Space: () => review.step(1, (mention) => review.isUncertain(mention)),
      "-": () => review.decide(NIL),
      Backspace: () => review.decide(NONE),
      Delete: () => review.decide(NONE),
      ".": () => review.toggleAlone(),
      "?": review.task.isSample && (() => review.decide(OPEN)),
      Enter: review.task.isSample && (() => this.submit()),
      "/": () => chooser.openBox(),
      "+": () => chooser.openBox({ isAdding: true }),
      Escape: review.current && (() => review.select(null)),
    }[name];
  }

  threadAction(event) {
    const { key, shiftKey, timeStamp } = event;
    const isSoon = () => timeStamp - this.recent?.time < WORD_MILLISECONDS;
    if (isLetter(key)) return () => this.startWord(key, isSoon() && this.recent);
    const name = keyName(event);
    // Some layouts have their digits on Shift.
    const place = ((Number(name) + 9) % 10) + (shiftKey && key !== name ? 10 : 0);
    const action = /^\d$/.test(name)
      ? () => this.chooser.choose(place)
      : (shiftKey && this.shiftedAction(name)) || this.plainAction(name);
    if (!action) return null;
    return () => {
      if (document.activeElement === this.chooser.box && key.length === 1) return this.type(key);
      const { text, edits } = isSoon() ? this.recent : { text: "", edits: this.review.past.length };
      this.recent = /^[\d.-]$/.test(name) ? { text: text + key, edits, time: timeStamp } : null;
      return action();
    };
  }

  // The keys that began the word were not meant as commands, so what they did is taken back.
  startWord(letter, start) {
    while (start && this.review.past.length > start.edits && !this.review.isLocked()) {
      this.review.undo();
    }
    this.recent = null;
    this.type((start ? start.text : "") + letter);
  }

  // Letters that waited in the backlog find the box open already.
  type(text) {
    const { box, isAdding } = this.chooser;
    const isOpen = document.activeElement === box;
    this.chooser.openBox(isOpen ? { isAdding, text: box.value + text } : { text });
  }

  actionFor(event) {
    const isTyping = event.target.matches("input");
    if (event.ctrlKey || event.metaKey) {
      this.recent = null;
      if (event.key === "Enter") return () => this.submit();
      return !isTyping && keyName(event) === "z" && (() => this.review.undo());
    }
    if (this.chooser.form.node.contains(event.target)) {
      return event.key === "Escape" && (() => this.chooser.form.close());
    }
    return isTyping ? this.boxAction(event) : this.threadAction(event);
  }

  // Keys in Label Studio's own boxes and dialogs are its own.
  isElsewhere({ target }) {
    const isForeign = target.matches("input, textarea") && !this.host.contains(target);
    const { showingDescription, showingSettings } = this.draft.store;
    if (isForeign || showingDescription || showingSettings) return true;
    return document.querySelector(".lsf-modal-ls_visible");
  }

  onKey(event) {
    if (event.altKey || event.isComposing || this.isElsewhere(event)) return;
    const action = this.actionFor(event);
    if (action || event.target.matches("input")) event.stopPropagation();
    if (!action || event.type !== "keydown") return;
    event.preventDefault();
    this.run(action);
  }

  onPaste(event) {
    if (this.isElsewhere(event) || event.target.matches("input")) return;
    const text = event.clipboardData.getData("text");
    event.preventDefault();
    this.run(() => this.type(text));
  }

  run(action) {
    const waiting = this.backlog ? this.backlog.then(action) : action();
    if (!waiting) return;
    const backlog = waiting.catch(reportError).then(() => {
      if (this.backlog === backlog) this.backlog = null;
    });
    this.backlog = backlog;
  }
}
