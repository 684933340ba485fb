// The thread beside its panel, and the keys that work them.
import { keyName } from "./keys.js";
import { Panel } from "./panel.js";
import { NIL, NONE, OPEN } from "./task.js";
import { ThreadView } from "./thread.js";

export class Screen {
  // Set while a key waits for a list. Later keys wait behind it, and so keep their order.
  backlog = null;

  constructor(review, draft) {
    Object.assign(this, { review, draft, thread: new ThreadView(review) });
    this.panel = new Panel(review, draft);
    this.chooser = this.panel.chooser;
    draft.onStatus = () => this.panel.renderStatus();
    review.onChange = () => {
      this.thread.render();
      this.panel.render();
    };
  }

  start(host) {
    this.host = host;
    host.replaceChildren(this.thread.node, this.panel.node);
    this.review.select(this.review.editable.find(({ choice }) => choice === OPEN));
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
      u: () => review.step(1, (mention) => review.isUncertain(mention)),
      n: () => review.decide(NIL),
      x: () => review.decide(NONE),
      Backspace: () => review.decide(NONE),
      Delete: () => review.decide(NONE),
      o: () => review.toggleAlone(),
      z: () => review.undo(),
      "/": () => chooser.openBox(),
      "+": () => chooser.openBox({ isAdding: true }),
      Escape: review.current && (() => review.select(null)),
    }[name];
  }

  threadAction(event) {
    const name = keyName(event);
    if (/^\d$/.test(name)) {
      return () => this.chooser.choose(((Number(name) + 9) % 10) + 10 * event.shiftKey);
    }
    const action = (event.shiftKey && this.shiftedAction(name)) || this.plainAction(name);
    // Any other letter starts a search.
    return action ?? (/^\p{L}$/u.test(event.key) && (() => this.type(event.key)));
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
      if (event.key === "Enter") return () => this.draft.submit();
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
    return isForeign || document.querySelector(".lsf-modal-ls_visible");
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
