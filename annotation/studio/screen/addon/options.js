// What the panel lists. Each option is a card, and what to do if the reviewer `take`s it.
import { ask } from "./requests.js";
import { choiceFor, TYPED, titleOf } from "./task.js";

// There are keys for this many.
const MAX_OPTIONS = 20;
// An option that comes after this many others is still seen without scrolling.
export const IN_SIGHT = 5;
const CONTEXT_CHARACTERS = 30;

export class Options {
  // The cards of the pages that a search once gave for a name.
  found = new Map();

  constructor(review) {
    Object.assign(this, { review, task: review.task });
  }

  // Fetch what any reviewer has found for these mentions' names. The screen works without it.
  async recall(mentions) {
    const spellings = new Map(mentions.map((mention) => [this.task.words(mention), mention]));
    const found = await ask("found", [...spellings.keys()]).catch(() => ({}));
    for (const [words, cards] of Object.entries(found)) {
      this.found.set(this.task.nameOf(spellings.get(words)), cards);
    }
  }

  foundFor(mention) {
    return this.found.get(this.task.nameOf(mention)) ?? [];
  }

  // Link the selected mention to a page that it had not listed, and list that from now on.
  takeFound(card, onUndo) {
    const { current } = this.review;
    this.task.cards.set(card.title, card);
    this.found.set(this.task.nameOf(current), [card, ...this.foundFor(current)]);
    ask("remember", { name: this.task.words(current), title: card.title }).catch(() => {});
    this.review.decide(choiceFor(card.title), { onUndo });
  }

  // Take a new entity out of the knowledge base again.
  discard({ title }) {
    for (const [name, cards] of this.found) {
      this.found.set(
        name,
        cards.filter((card) => card.title !== title),
      );
    }
    return ask("discard", title);
  }

  // The mention's candidates, the pages found for its name, and the page that it has.
  known(mention) {
    const titles = this.task.askedAbout(mention)?.candidates ?? [];
    const chosen = titleOf(mention.choice);
    const further = [...this.foundFor(mention), ...(chosen ? [this.task.card(chosen)] : [])];
    const isNew = ({ title }, at) =>
      !titles.includes(title) && further.findIndex((card) => card.title === title) === at;
    return titles
      .map((title) => this.task.card(title))
      .toSpliced(IN_SIGHT, 0, ...further.filter(isNew))
      .slice(0, MAX_OPTIONS)
      .map((card) => ({ card, take: () => this.review.decide(choiceFor(card.title)) }));
  }

  async search(words) {
    const cards = await ask("search", words);
    return cards.map((card) => ({ card, take: () => this.takeFound(card) }));
  }

  keep(typed) {
    const description = "qbuild looks these words up, and asks again if they name no page.";
    const card = { title: `None of these: keep “${typed}”`, description };
    return { card, take: () => this.review.decide(TYPED, { typed }) };
  }

  // The places where typed words stand, from the selected mention on.
  places(typed) {
    const { task, review } = this;
    const from = review.current?.start ?? 0;
    const spans = task.matches(typed).sort((a, b) => (a.start < from) - (b.start < from));
    return spans.slice(0, MAX_OPTIONS).map((span) => {
      const post = task.openPostOf(span);
      const start = Math.max(post.start, span.start - CONTEXT_CHARACTERS);
      const end = Math.min(post.end, span.end + CONTEXT_CHARACTERS);
      const card = { title: task.words(span), description: task.words({ start, end }) };
      return { card, take: () => review.draw(span) };
    });
  }
}
