// What qbuild sent: see `content.py` and `choices.py`. Offsets count code points.
export const [NIL, NONE, OPEN, TYPED] = ["NIL", "NONE", "OPEN", "URL"];
const PAGE = "wiki:";
const LETTER = /[\p{L}\p{N}\p{M}]/u;
// These scripts put no space after a name.
const UNSPACED = scripts("Han Hira Kana Hang Thai Laoo Khmr Mymr");
// These join small words to a name, and those are no part of it.
const PREFIXING = scripts("Hebr Arab");

function scripts(names) {
  return RegExp(`[ー${names.replace(/(\w+) ?/g, "\\p{sc=$1}")}]`, "u");
}

export const choiceFor = (title) => PAGE + encodeURIComponent(title);
export const titleOf = (choice) =>
  choice.startsWith(PAGE) ? decodeURIComponent(choice.slice(PAGE.length)) : null;
export const overlaps = (a, b) => a.start < b.end && b.start < a.end;
const folded = (text) =>
  text
    .replace(/\p{DI}/gu, "")
    .normalize("NFKC")
    .toLowerCase();
const stretch = ([start, end]) => ({ start, end });

export class Task {
  constructor({ key, topics, text, screen }) {
    Object.assign(this, { key, topics, isSample: Boolean(screen.is_sample) });
    this.plain = [...text];
    this.characters = [...(screen.text ?? text)];
    this.posts = screen.posts.map((post) => ({ ...post, ...stretch(post.span) }));
    this.code = screen.code.map(stretch);
    this.asked = new Map(screen.asked.map((asked) => [String(asked.span), asked]));
    this.cards = new Map(screen.cards.map((card) => [card.title, card]));
    const spelling = (asked) => folded(this.words(stretch(asked.span)));
    this.names = new Map(screen.asked.map((asked) => [spelling(asked), asked.name]));
  }

  words({ start, end }) {
    return this.characters.slice(start, end).join("");
  }

  plainWords({ start, end }) {
    return this.plain.slice(start, end).join("");
  }

  // What all spellings of a name share.
  nameOf(mention) {
    const spelling = folded(this.words(mention));
    return this.names.get(spelling) || spelling;
  }

  isSettled(mention) {
    return /^c\d+$/.test(mention.id);
  }

  // What qbuild said of a mention holds only while it has its first boundaries.
  askedAbout({ start, end }) {
    return this.asked.get(String([start, end]));
  }

  card(title) {
    return this.cards.get(title) ?? { title, description: "", details: "", url: null };
  }

  isInsideWord(place) {
    const pair = [this.characters[place - 1] ?? " ", this.characters[place] ?? " "];
    return pair.every((letter) => LETTER.test(letter) && !UNSPACED.test(letter));
  }

  // Tell whether a selection that starts or ends here is only sloppy.
  isUnbreakable(place) {
    if (this.isMark(place)) return true;
    return this.isInsideWord(place) && !PREFIXING.test(this.characters[place]);
  }

  isMark(place) {
    return /\p{M}/u.test(this.characters[place] ?? "");
  }

  openPostOf({ start, end }) {
    return this.posts.find((post) => post.open && post.start <= start && end <= post.end);
  }

  // Give the whole words of a selection, or null if it is blank or leaves an open post.
  wholeWords({ start, end }) {
    while (start < end && /\s/.test(this.characters[start])) start += 1;
    while (start < end && /\s/.test(this.characters[end - 1])) end -= 1;
    const post = this.openPostOf({ start, end });
    if (!post || start === end) return null;
    while (start > post.start && this.isUnbreakable(start)) start -= 1;
    while (end < post.end && this.isUnbreakable(end)) end += 1;
    return { start, end };
  }

  // Move a span's "start" or "end" by one letter, over any spaces. Gives null if it cannot move.
  resized({ start, end }, edge, step) {
    const span = { start, end };
    const outermost = () => this.characters[edge === "start" ? span.start : span.end - 1] ?? "";
    do span[edge] += step;
    while (/\s/.test(outermost()) || this.isMark(span[edge]));
    return span.start < span.end && this.openPostOf(span) ? span : null;
  }

  // List the spans of this length, in open posts and outside code, that `isWanted`.
  spans(length, isWanted) {
    const spans = [];
    for (const post of this.posts.filter(({ open }) => open)) {
      for (let start = post.start; start + length <= post.end; start++) {
        const span = { start, end: start + length };
        if (isWanted(span)) spans.push(span);
      }
    }
    return spans.filter((span) => !this.code.some((code) => overlaps(code, span)));
  }

  // List every place where exactly the same words stand.
  occurrences(mention) {
    const words = this.words(mention);
    const isWhole = ({ start, end }) => !this.isInsideWord(start) && !this.isInsideWord(end);
    return this.spans(
      mention.end - mention.start,
      (span) => this.words(span) === words && isWhole(span),
    );
  }

  // List the whole words that start with what was typed.
  matches(typed) {
    const wanted = folded(typed);
    const fits = (span) => folded(this.words(span)) === wanted && !this.isUnbreakable(span.start);
    return this.spans([...typed].length, fits).map((span) => this.wholeWords(span));
  }
}
