// Mentions as the results of a Label Studio annotation, which `answers.py` reads.
import { OPEN, TYPED } from "./task.js";

export function mentionsIn(results) {
  const boxes = results.filter((result) => result.type === "textarea");
  const typed = new Map(boxes.map(({ id, value }) => [id, value.text[0]]));
  return results
    .filter((result) => result.type === "labels")
    .map(({ id, value, meta }) => ({
      id,
      start: value.start,
      end: value.end,
      choice: value.labels?.[0] ?? OPEN,
      typed: typed.get(id),
      isAlone: meta?.alone,
      isDecided: meta?.decided,
      shown: meta?.shown,
    }));
}

// When the reviewer last changed these results, or 0 if this screen never did.
export function editedAt(results) {
  return Math.max(0, ...results.map((result) => result.meta?.edited_at ?? 0));
}

export function resultsOf(mentions, task, time) {
  return mentions.flatMap((mention) => {
    const { id, start, end, choice, typed, shown } = mention;
    const meta = { edited_at: time, alone: mention.isAlone, decided: mention.isDecided, shown };
    const region = { id, to_name: "text", readonly: task.isSettled(mention), meta };
    const span = { start, end, text: task.plainWords(mention) };
    const label = { from_name: "new", type: "labels", value: { ...span, labels: [choice] } };
    const words = { from_name: "url", type: "textarea", value: { ...span, text: [typed] } };
    return (choice === TYPED ? [label, words] : [label]).map((part) => ({ ...region, ...part }));
  });
}
