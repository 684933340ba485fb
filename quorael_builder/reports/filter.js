// The error browser. Its filters and open errors are kept in the history, so Back finds them again.
const sections = [...document.querySelectorAll(".errors")];
const fold = (text) => text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");
const rowsOf = (section) => [...section.querySelectorAll(".mistake")];
const searchable = new Map(
  sections.flatMap(rowsOf).map((row) => {
    const posts = [...row.querySelectorAll("blockquote")].map((quote) => quote.textContent);
    return [row, fold([row.dataset.names, ...posts].join(" | "))];
  }),
);

function filter(section) {
  const { words, kind, topic, count } = section.querySelector("form").elements;
  const wanted = fold(words.value.trim());
  const rows = rowsOf(section);
  for (const row of rows) {
    row.hidden = !(
      searchable.get(row).includes(wanted) &&
      ["", row.dataset.kind].includes(kind.value) &&
      ["", ...JSON.parse(row.dataset.topics)].includes(topic.value)
    );
  }
  count.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} shown`;
}

function remember() {
  const states = sections.map((section) => ({
    fields: [...new FormData(section.querySelector("form"))],
    opened: rowsOf(section).flatMap((row, at) => (row.open ? [at] : [])),
  }));
  history.replaceState(states, "");
}

function restore(section, { fields, opened }) {
  const rows = rowsOf(section);
  for (const [name, value] of fields) section.querySelector("form").elements[name].value = value;
  for (const at of opened) rows[at]?.toggleAttribute("open", true);
  filter(section);
}

function showMention(row) {
  const mark = row.querySelector("mark");
  mark.parentElement.scrollTop = mark.offsetTop - mark.parentElement.clientHeight / 2;
  // A row that Back opened must not move the page.
  if (row.matches(":focus-within, :hover")) mark.scrollIntoView({ block: "nearest" });
}

for (const [at, section] of sections.entries()) {
  if (history.state?.[at]) restore(section, history.state[at]);
  section.onsubmit = () => false;
  section.oninput = () => {
    filter(section);
    remember();
  };
  for (const row of rowsOf(section)) {
    row.ontoggle = () => {
      if (row.open) showMention(row);
      remember();
    };
  }
}
