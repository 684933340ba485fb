// The box and the list below it: a mention's pages, a search for others, or words to mark.
import { element } from "./elements.js";
import { NamingForm } from "./naming.js";
import { IN_SIGHT, Options } from "./options.js";
import { titleOf } from "./task.js";

const keyFor = (at) => `${at < 10 ? "" : "⇧"}${(at + 1) % 10}`;

export class Chooser {
  listed = [];
  // The option that Enter takes.
  cursor = 0;
  isAdding = false;
  // Resolves once the list is that of the latest mention or words.
  loading = null;

  constructor(review) {
    this.review = review;
    this.options = new Options(review);
    this.recalled = this.options.recall(review.editable);
    this.form = new NamingForm(review.task, (card, mention) => {
      review.select(mention);
      this.options.takeFound(card, () => this.discard(card));
    });
    this.box = element("input", {
      className: "qb-search",
      dir: "auto",
      oninput: () => this.refresh(),
    });
    this.message = element("p", { className: "qb-message", role: "status" });
    this.list = element("ol", { className: "qb-options" });
    this.node = element("div", {}, this.form.node, this.box, this.message, this.list);
  }

  render() {
    const chosen = titleOf(this.review.current?.choice ?? "");
    const isTyping = document.activeElement === this.box;
    const rows = this.listed.map(({ card }, at) => {
      const isNext = isTyping && at === this.cursor;
      const button = element(
        "button",
        { onclick: () => this.choose(at), ariaPressed: String(card.title === chosen) },
        element("kbd", {}, isTyping ? isNext && "↵" : keyFor(at)),
        element("b", {}, card.title),
        card.details && element("i", {}, card.details),
        element("small", {}, card.description),
      );
      const link = element("a", { href: card.url, target: "_blank", rel: "noopener" }, "open");
      return element("li", { className: isNext ? "qb-cursor" : "" }, button, card.url && link);
    });
    this.list.replaceChildren(...rows);
    this.list.querySelector(".qb-cursor")?.scrollIntoView({ block: "nearest" });
  }

  // Give the options for the box as it is now, and a message to show above them.
  async lookUp() {
    const { options } = this;
    const { current, task } = this.review;
    const typed = this.box.value.trim();
    if (this.isAdding) {
      const listed = typed ? options.places(typed) : [];
      return { listed, message: typed && !listed.length ? "The thread has no such words." : "" };
    }
    if (!current) return { listed: [] };
    await this.recalled;
    const hasCandidates = task.askedAbout(current)?.candidates.length;
    if (!typed && hasCandidates) return { listed: options.known(current) };
    if (!typed) await options.recall([current]);
    const known = typed ? [] : options.known(current);
    const [keep, create] = typed ? [[options.keep(typed)], [this.newEntity(typed)]] : [[], []];
    try {
      const isNew = ({ card }) => known.every((option) => option.card.title !== card.title);
      const matches = (await options.search(typed || task.words(current))).filter(isNew);
      const message = known.length + matches.length ? "" : "No page matches.";
      return { listed: [...known, ...matches, ...keep].toSpliced(IN_SIGHT, 0, ...create), message };
    } catch (error) {
      const message = `The search failed. ${error.message}`;
      return { listed: [...known, ...keep, ...create], message };
    }
  }

  newEntity(title) {
    const description = "Add it to the knowledge base, so that other reviewers can choose it.";
    const card = { title: `New entity “${title}”…`, description };
    return { card, take: () => this.form.open(this.review.current, title) };
  }

  async discard(card) {
    try {
      await this.options.discard(card);
      this.refresh();
    } catch (error) {
      this.message.textContent = `“${card.title}” stays in the knowledge base. ${error.message}`;
    }
  }

  refresh() {
    this.list.ariaBusy = "true";
    const loading = this.lookUp().then(({ listed, message = "" }) => {
      if (this.loading !== loading) return this.loading;
      Object.assign(this, { listed, cursor: 0 });
      this.message.textContent = message;
      this.list.ariaBusy = "false";
      this.render();
    });
    this.loading = loading;
  }

  // A key may come before the list that it was meant for.
  async choose(at) {
    const { current } = this.review;
    const wasTyped = Boolean(this.box.value) || this.isAdding;
    this.box.blur();
    // The first candidates keep their places whatever is loading, so a click cannot overtake them.
    const candidates = (current && this.review.task.askedAbout(current)?.candidates) ?? [];
    if (!wasTyped && at < Math.min(IN_SIGHT, candidates.length)) {
      return this.options.known(current)[at].take();
    }
    await this.loading;
    const option = this.listed[at ?? this.cursor];
    if (current?.id !== this.review.current?.id) return;
    if (option) option.take();
    if (option && wasTyped) this.closeBox();
    else if (wasTyped) this.box.focus();
  }

  moveCursor(step) {
    this.cursor = Math.max(0, Math.min(this.listed.length - 1, this.cursor + step));
    this.render();
  }

  openBox({ isAdding = false, text = "" } = {}) {
    if (!isAdding && !this.review.current) return;
    this.setUpBox(isAdding, text);
    this.box.focus();
    this.refresh();
  }

  closeBox() {
    this.box.blur();
    this.setUpBox(false, "");
    this.refresh();
  }

  setUpBox(isAdding, text) {
    this.isAdding = isAdding;
    this.box.value = text;
    this.box.placeholder = isAdding ? "Type the words to mark" : "Type to search for any page";
    this.box.hidden = !isAdding && !this.review.current;
  }
}
