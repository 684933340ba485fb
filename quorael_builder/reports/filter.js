// Searches a list of errors or entities. The history keeps the search, so Back finds it again.
const fold = (text) => text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");
const wordsOf = (text) => text.match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];

// A row's fields, from the most telling to the least: its heading, its other names, its texts.
function fieldsOf(row) {
  const quotes = [...row.querySelectorAll("blockquote")].map((quote) => quote.textContent);
  return [row.dataset.heading, row.dataset.names, quotes.join(" | ")].map((field) => {
    const text = fold(field);
    return { text, words: new Set(wordsOf(text)) };
  });
}

// Zero unless every term is there. Whole words count most, and so do terms that stand together.
function relevance(fields, query) {
  const score = (term) =>
    Math.max(
      ...fields.map(({ text, words }, at) => (3 * words.has(term) + text.includes(term)) / 2 ** at),
    );
  const scores = query.split(" ").map(score);
  return scores.includes(0) ? 0 : scores.reduce((sum, one) => sum + one, score(query));
}

const lists = [...document.querySelectorAll(".searchable")].map((section) => {
  const results = section.querySelector(".results");
  const rows = [...results.children];
  return { form: section.querySelector("form"), results, rows, fields: rows.map(fieldsOf) };
});

function filter({ form, results, rows, fields }) {
  const { words, kind, topic, count } = form.elements;
  const query = fold(words.value.trim());
  const ranked = rows.map((row, at) => ({ row, score: relevance(fields[at], query) }));
  for (const { row, score } of ranked.sort((first, second) => second.score - first.score)) {
    row.hidden =
      !score ||
      (kind?.value && kind.value !== row.dataset.kind) ||
      (topic?.value && !JSON.parse(row.dataset.topics).includes(topic.value));
    results.append(row);
  }
  count.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} shown`;
}

function remember() {
  const states = lists.map(({ form, rows }) => ({
    values: [...new FormData(form)],
    opened: rows.flatMap((row, at) => (row.open ? [at] : [])),
  }));
  history.replaceState(states, "");
}

function restore(list, { values, opened }) {
  for (const [name, value] of values) list.form.elements[name].value = value;
  for (const at of opened) list.rows[at]?.toggleAttribute("open", true);
  filter(list);
}

function showMention(row) {
  const mark = row.querySelector("mark");
  mark.parentElement.scrollTop = mark.offsetTop - mark.parentElement.clientHeight / 2;
  // A row that Back opened must not move the page.
  if (row.matches(":focus-within, :hover")) mark.scrollIntoView({ block: "nearest" });
}

window.onhashchange = remember;
for (const [at, list] of lists.entries()) {
  if (history.state?.[at]) restore(list, history.state[at]);
  list.form.onsubmit = () => false;
  list.form.oninput = () => {
    filter(list);
    remember();
  };
  for (const row of list.rows) {
    row.ontoggle = () => {
      if (row.open) showMention(row);
      remember();
    };
  }
}
