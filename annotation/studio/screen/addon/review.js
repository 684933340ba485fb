// The mentions of one task, and every change that a reviewer can make to them.
//
// A mention is never changed in place, so that undo can keep earlier lists. It `isAlone` if it
// does not follow decisions on its name, and `isDecided` once the reviewer has chosen for it.
// `shown` is qbuild's note of how it was sent, which goes back unchanged.
import { NONE, OPEN, overlaps } from "./task.js";

const newId = () => `n${Math.random().toString(36).slice(2, 10)}`;

export class Review {
  isLocked = () => false;
  onEdit = () => {};
  onChange = () => {};
  onDecide = () => {};
  selectedIds = [];
  past = [];

  constructor(task, mentions) {
    this.task = task;
    this.load(mentions);
  }

  load(mentions) {
    this.mentions = mentions.toSorted((a, b) => a.start - b.start || a.end - b.end);
    this.editable = this.mentions.filter((mention) => !this.task.isSettled(mention));
  }

  get selected() {
    return this.editable.filter(({ id }) => this.selectedIds.includes(id));
  }

  get current() {
    return this.editable.find(({ id }) => id === this.selectedIds.at(-1));
  }

  // The mentions that a decision would change.
  get affected() {
    const spreading = this.selected.filter(({ isAlone }) => !isAlone);
    const names = spreading.map((mention) => this.task.nameOf(mention));
    const follows = (mention) => !mention.isAlone && names.includes(this.task.nameOf(mention));
    return this.editable.filter((other) => this.selectedIds.includes(other.id) || follows(other));
  }

  isUncertain(mention) {
    const wasUncertain = this.task.askedAbout(mention)?.is_uncertain;
    return (
      mention.choice === OPEN ||
      Boolean(wasUncertain && !mention.isDecided && !mention.shown?.beneath)
    );
  }

  select(mention, { adding = false } = {}) {
    const others = adding ? this.selectedIds.filter((id) => id !== mention.id) : [];
    const isDropped = !mention || (adding && this.selectedIds.includes(mention.id));
    this.selectedIds = isDropped ? others : [...others, mention.id];
    this.onChange();
  }

  // Select the next wanted mention in a direction, going round at the ends.
  step(direction, isWanted = () => true) {
    const order = direction > 0 ? this.editable : this.editable.toReversed();
    const after = order.indexOf(this.current) + 1;
    const next = [...order.slice(after), ...order.slice(0, after)].find(isWanted);
    if (next) this.select(next);
  }

  toggleAlone() {
    const { selected, current } = this;
    if (current) this.change(selected, { isAlone: !current.isAlone });
  }

  // `onUndo` takes back whatever was done for this decision outside the task.
  decide(choice, { typed, onUndo } = {}) {
    const targets = this.affected;
    if (!targets.length) return;
    const drawn = targets.filter((mention) => !mention.isAlone && !this.task.askedAbout(mention));
    const repeats = choice === NONE || this.task.isSample ? [] : this.unmarkedRepeats(drawn);
    const decided = [...targets, ...repeats].map((mention) => ({
      ...mention,
      choice,
      typed,
      isDecided: true,
    }));
    const others = this.mentions.filter((mention) => !targets.includes(mention));
    const isListed = (mention) => mention.shown?.beneath || this.task.askedAbout(mention);
    const kept = choice === NONE ? decided.filter(isListed) : decided;
    // Of two boundaries for the same words, only one can be the mention.
    const loses = (other) => choice !== NONE && decided.some((mention) => overlaps(mention, other));
    const rest = others.map((other) => (loses(other) ? { ...other, choice: NONE } : other));
    this.commit([...rest, ...kept], onUndo);
    this.onDecide();
  }

  // A selection is a new mention without a page. It replaces those that it overlaps.
  draw(span) {
    const touched = this.mentions.filter((mention) => overlaps(mention, span));
    if (touched.some((mention) => this.task.isSettled(mention))) return;
    if (this.task.isSample && !touched.length) return;
    const same = touched.find(({ start, end }) => start === span.start && end === span.end);
    const drawn = same ?? { id: newId(), ...span, choice: OPEN };
    if (!same) this.commit([...this.mentions.filter((other) => !touched.includes(other)), drawn]);
    this.select(drawn);
  }

  // Move the current mention's "start" or "end". It keeps its page, and stops at its neighbours.
  resize(edge, step) {
    const { current } = this;
    const span = current && this.task.resized(current, edge, step);
    const isInTheWay = (other) => overlaps(other, span) && !overlaps(other, current);
    if (span && !this.mentions.some(isInTheWay)) this.change([current], span);
  }

  undo() {
    if (!this.past.length || this.isLocked()) return;
    const { mentions, onUndo } = this.past.pop();
    this.replace(mentions);
    return onUndo?.();
  }

  unmarkedRepeats(mentions) {
    const spellings = new Map(mentions.map((mention) => [this.task.words(mention), mention]));
    const taken = [...this.mentions];
    for (const span of [...spellings.values()].flatMap((one) => this.task.occurrences(one))) {
      if (!taken.some((other) => overlaps(other, span))) taken.push({ id: newId(), ...span });
    }
    return taken.slice(this.mentions.length);
  }

  change(targets, fields) {
    this.commit(this.mentions.map((old) => (targets.includes(old) ? { ...old, ...fields } : old)));
  }

  commit(mentions, onUndo) {
    if (this.isLocked()) return;
    this.past.push({ mentions: this.mentions, onUndo });
    this.replace(mentions);
  }

  replace(mentions) {
    this.load(mentions);
    this.onEdit();
    this.onChange();
  }
}
