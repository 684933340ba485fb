// The posts, with their mentions marked.
import { element } from "./elements.js";
import { NIL, NONE, OPEN, overlaps, TYPED, titleOf } from "./task.js";

const TAGS = { [NIL]: "NIL", [NONE]: "✗", [OPEN]: "?" };

export class ThreadView {
  // For each piece of text on the page: where it stands in the task, and its mention.
  pieces = new WeakMap();
  // For each post: its node, and the mentions and looks with which that was drawn.
  drawn = new Map();

  constructor(review) {
    this.review = review;
    this.node = element("div", { className: "qb-posts" });
    this.node.addEventListener("mouseup", (event) => event.button === 0 && this.onRelease(event));
    this.node.addEventListener("contextmenu", (event) => this.onRightClick(event));
  }

  render() {
    const { task, affected } = this.review;
    this.affected = new Set(affected);
    if (!this.drawn.size) {
      const topics = task.topics && element("p", { className: "qb-topics" }, task.topics);
      this.node.replaceChildren(topics);
    }
    for (const post of task.posts) this.update(post);
    this.node.querySelector(".qb-selected")?.scrollIntoView({ block: "nearest" });
  }

  // Laying a long thread out anew would make every key slow.
  update(post) {
    const mentions = this.review.mentions.filter((mention) => overlaps(mention, post));
    const looks = mentions.map((mention) => this.looks(mention)).join();
    const old = this.drawn.get(post);
    const isSame = old?.looks === looks && old.mentions.length === mentions.length;
    if (isSame && mentions.every((mention, at) => mention === old.mentions[at])) return;
    const node = this.post(post, mentions);
    if (old) old.node.replaceWith(node);
    else this.node.append(node);
    this.drawn.set(post, { node, mentions, looks });
  }

  post(post, mentions) {
    const code = this.review.task.code.filter((span) => overlaps(span, post));
    const edges = [post, ...mentions, ...code].flatMap(({ start, end }) => [start, end]);
    const inside = edges.filter((place) => post.start <= place && place <= post.end);
    const cuts = [...new Set(inside)].sort((a, b) => a - b);
    const spans = cuts.slice(1).map((end, at) => ({ start: cuts[at], end }));
    const pieces = spans.flatMap((span) => this.piece(span, mentions, code));
    return element(
      "section",
      { className: post.open ? "" : "qb-context" },
      element("h4", {}, post.heading),
      element("div", { className: "qb-text" }, ...pieces),
    );
  }

  piece(span, mentions, code) {
    const { task, selectedIds } = this.review;
    const covering = mentions.filter((mention) => overlaps(mention, span));
    const mention = covering.find(({ id }) => selectedIds.includes(id)) ?? covering.at(-1);
    const isCode = code.some((stretch) => overlaps(stretch, span));
    const className = mention ? `qb-mention ${this.looks(mention)}` : "";
    const node = element(isCode ? "code" : "span", { className }, task.words(span));
    this.pieces.set(node, { ...span, mention });
    const ending = covering.filter(({ end }) => end === span.end);
    return [node, ...ending.map((ended) => this.tag(ended))];
  }

  tag(mention) {
    const { choice, typed } = mention;
    const node = element("sup", { className: `qb-tag ${this.looks(mention)}` });
    node.dataset.label = choice === TYPED ? `“${typed}”?` : (titleOf(choice) ?? TAGS[choice]);
    this.pieces.set(node, { start: mention.end, end: mention.end, mention });
    return node;
  }

  looks(mention) {
    const { review } = this;
    const classes = {
      "qb-none": mention.choice === NONE,
      "qb-open": [OPEN, TYPED].includes(mention.choice),
      "qb-uncertain": review.isUncertain(mention),
      "qb-alone": mention.isAlone,
      "qb-settled": review.task.isSettled(mention),
      "qb-selected": review.selectedIds.includes(mention.id),
      "qb-affected": this.affected.has(mention),
    };
    return Object.keys(classes)
      .filter((name) => classes[name])
      .join(" ");
  }

  // The browser counts UTF-16 units, and the task counts code points.
  selectedSpan() {
    const selection = getSelection();
    if (selection.isCollapsed) return null;
    const range = selection.getRangeAt(0);
    const nodes = [...this.node.querySelectorAll(".qb-text > :not(sup)")];
    const touched = nodes.filter((node) => range.intersectsNode(node));
    if (!touched.length) return null;
    const [first, last] = [touched[0], touched.at(-1)];
    const place = (node, offset) =>
      this.pieces.get(node).start + [...node.textContent.slice(0, offset)].length;
    return {
      start: place(first, range.startContainer === first.firstChild ? range.startOffset : 0),
      end: place(last, range.endContainer === last.firstChild ? range.endOffset : undefined),
    };
  }

  mentionAt(target) {
    const mention = this.pieces.get(target)?.mention;
    return this.review.editable.includes(mention) ? mention : null;
  }

  onRelease(event) {
    const [span, mention] = [this.selectedSpan(), this.mentionAt(event.target)];
    if (span) {
      getSelection().removeAllRanges();
      const words = this.review.task.wholeWords(span);
      if (words) this.review.draw(words);
    } else if (mention) {
      this.review.select(mention, { adding: event.ctrlKey || event.metaKey });
    }
  }

  onRightClick(event) {
    const mention = this.mentionAt(event.target);
    // On a Mac, Ctrl-click opens the menu too.
    if (!mention || event.ctrlKey) return;
    event.preventDefault();
    this.review.select(mention);
    this.review.decide(NONE);
  }
}
