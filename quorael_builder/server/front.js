// The front page. Users' text only ever becomes text nodes.
const form = document.querySelector("form");
const byId = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const signed = new Intl.NumberFormat("en", {
  signDisplay: "exceptZero",
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
}).format;

const ADVICE = {
  401: "The token is missing or wrong. Enter it above, and try again.",
  413: "This is too much for one request. Link a shorter part of the text.",
};
const NO_ANSWER = "The server gave no answer. Check that `qbuild serve` still runs, and try again.";
const LEGEND =
  "Click a mention to see why. Green ones are linked. For those in a dashed box, the linker " +
  "chose no entity.";
const ABOUT_PRIOR = "The prior is how often this name means the candidate in the knowledge base.";
const ABOUT_SHARES =
  "Each “From” column shows how much that evidence raises (+) or lowers (−) the candidate's " +
  "score against the average candidate. One point more makes the odds about 2.7 times as high.";

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function ask(path, options) {
  const token = byId("token")?.value.trim();
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let reply, answer;
  try {
    reply = await fetch(path, { headers, ...options });
    answer = await reply.json();
  } catch {
    throw new Error(ADVICE[reply?.status] ?? NO_ANSWER);
  }
  if (reply.status === 401) byId("sign-in").hidden = false;
  if (!reply.ok) throw new Error(ADVICE[reply.status] ?? answer.detail);
  return answer;
}

// Runs one piece of work at a time. A new one cancels the last, whose answer is then never shown.
class Latest {
  #controller = new AbortController();

  constructor(showError) {
    this.showError = showError;
  }

  cancel() {
    this.#controller.abort();
    this.#controller = new AbortController();
  }

  async run(work) {
    this.cancel();
    const { signal } = this.#controller;
    try {
      await work(signal);
    } catch (error) {
      if (!signal.aborted) this.showError(error.message);
    }
  }
}

const linking = new Latest((message) => {
  byId("status").textContent = "";
  byId("error").textContent = message;
});
const explaining = new Latest((message) =>
  byId("evidence").replaceChildren(element("p", { role: "alert" }, message)),
);
const searching = new Latest((message) => (byId("search-error").textContent = message));

function describe({ title, url, details, description }) {
  const name = url ? element("a", { href: url, target: "_blank", rel: "noopener" }, title) : title;
  const text = [details, description].filter(Boolean).join(" · ");
  return [name, element("small", { title: text }, text)];
}

function row(tag, cells) {
  return element("tr", {}, ...cells.map((cell) => element(tag, {}, ...[cell].flat())));
}

function evidenceOf(link, cards) {
  const groups = Object.keys(link.candidates[0]?.shares ?? {});
  const candidates = link.candidates.map(({ entity, probability, prior, shares }) =>
    row("td", [
      describe(cards[entity] ?? { title: entity }),
      percent(probability),
      percent(prior),
      ...groups.map((group) => signed(shares[group])),
    ]),
  );
  const texts = Object.entries(link.auxiliary).flatMap(([kind, read]) =>
    read.map((text) => element("li", { dir: "auto" }, `${kind}: ${text}`)),
  );
  return [
    element("h2", {}, `${link.text} → ${link.entity ?? "not linked"}`),
    element(
      "table",
      {},
      row("th", ["Candidate", "Probability", "Prior", ...groups.map((group) => `From ${group}`)]),
      ...candidates,
      row("td", ["None of these", percent(link.none_probability)]),
    ),
    element("small", {}, groups.length ? `${ABOUT_PRIOR} ${ABOUT_SHARES}` : ABOUT_PRIOR),
    element("p", { hidden: !texts.length }, "The texts that the linker read:"),
    element("ul", {}, ...texts),
  ];
}

async function explain(link, pressed, signal) {
  for (const button of byId("posts").querySelectorAll("button")) {
    button.ariaPressed = String(button === pressed);
  }
  byId("evidence").replaceChildren("Loading the evidence…");
  const titles = new URLSearchParams(link.candidates.map(({ entity }) => ["title", entity]));
  const cards = link.candidates.length ? await ask(`entities?${titles}`, { signal }) : {};
  byId("evidence").replaceChildren(...evidenceOf(link, cards));
  byId("evidence").scrollTop = 0;
  // In a narrow window the evidence lies over its foot, and must not cover its own mention.
  pressed.scrollIntoView({ block: "nearest" });
}

// Offsets count code points, which is how a string spreads.
function withLinks(post, links) {
  const characters = [...post.text];
  const paragraph = element("p", {});
  let done = 0;
  for (const link of links.filter((link) => link.post === post.id)) {
    const target = element("sup", {}, ` ${link.entity ?? "not linked"}`);
    const button = element("button", {}, link.text, target);
    button.classList.toggle("unlinked", !link.entity);
    button.onclick = () => explaining.run((signal) => explain(link, button, signal));
    paragraph.append(characters.slice(done, link.start).join(""), button);
    done = link.end;
  }
  paragraph.append(characters.slice(done).join(""));
  return paragraph;
}

const typedTexts = () => [...form.querySelectorAll("textarea")].map((box) => box.value);

function typedThread() {
  const texts = typedTexts();
  const topics = byId("topics").value.split(",");
  return {
    id: "pasted",
    topics: topics.map((name) => ({ name: name.trim() })).filter(({ name }) => name),
    posts: texts.map((text, at) => ({ id: String(at), kind: at ? "answer" : "question", text })),
  };
}

async function linkThread(signal) {
  explaining.cancel();
  for (const id of ["error", "posts", "evidence"]) byId(id).replaceChildren();
  byId("status").textContent = "Linking…";
  const thread = typedThread();
  const body = JSON.stringify({ threads: [thread] });
  const { links } = await ask("link", { method: "POST", body, signal });
  byId("posts").replaceChildren(...thread.posts.map((post) => withLinks(post, links)));
  byId("status").textContent = links.length ? LEGEND : "No mention was found.";
  byId("status").scrollIntoView({ block: "nearest" });
}

async function search(signal) {
  const typed = byId("search").value.trim();
  for (const id of ["search-error", "found"]) byId(id).replaceChildren();
  if (!typed) return;
  const { entities } = await ask(`search?${new URLSearchParams({ q: typed })}`, { signal });
  const items = entities.map(({ title, id, description }) =>
    element("li", {}, ...describe({ title, details: id, description })),
  );
  byId("found").replaceChildren(...(items.length ? items : ["Nothing was found."]));
}

function addAnswer(value) {
  const box = element("textarea", { rows: 3, dir: "auto", value });
  byId("answers").append(
    element("label", {}, `Answer ${byId("answers").children.length + 1}`, box),
  );
  return box;
}

// The tab keeps what was typed, since Back and Reload would not bring the added answers back.
function keepTyped() {
  const typed = { texts: typedTexts(), topics: byId("topics").value, token: byId("token")?.value };
  sessionStorage.setItem("typed", JSON.stringify(typed));
}

function restoreTyped() {
  const { texts = [""], topics = "", token = "" } = JSON.parse(sessionStorage.typed ?? "{}");
  form.querySelector("textarea").value = texts[0];
  for (const answer of texts.slice(1)) addAnswer(answer);
  byId("topics").value = topics;
  if (byId("token")) byId("token").value = token;
}

// `qbuild serve` prints a URL with the token. It is taken out of the address bar at once.
function signIn() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!byId("token")) return;
  if (token) {
    byId("token").value = token;
    history.replaceState(null, "", location.pathname);
    keepTyped();
  }
  byId("sign-in").hidden = byId("token").value !== "" && byId("token").validity.valid;
}

restoreTyped();
signIn();
window.onhashchange = signIn;
form.oninput = keepTyped;
byId("add").onclick = () => addAnswer("").focus();
byId("search").oninput = () => searching.run(search);
form.onsubmit = (event) => {
  event.preventDefault();
  linking.run(linkThread);
};
