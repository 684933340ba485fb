// Watches Label Studio for a task of qbuild's, and shows our screen in place of the plain one.
import { Draft } from "./draft.js";
import { Review } from "./review.js";
import { Screen } from "./screen.js";
import { Task } from "./task.js";

const POLL_MILLISECONDS = 100;
// A reviewer can go back and forth between a task's annotations.
const opened = new WeakMap();
let shown = null;

async function open(store, annotation) {
  opened.set(annotation, null);
  const task = new Task(store.task.dataObj);
  const draft = new Draft(store, annotation, task);
  if (!task.isSample) await draft.catchUp().catch(() => {});
  const review = new Review(task, draft.mentions);
  review.isLocked = () => annotation.isReadOnly();
  review.onEdit = () => draft.save(review.mentions);
  opened.set(annotation, new Screen(review, draft));
}

// Label Studio may fetch a submitted annotation's results only after it has selected it.
function isLoaded(annotation) {
  return !annotation.pk || annotation.areas.size > 0 || Array.isArray(annotation.versions.result);
}

// Label Studio itself would show them on every reload. Its Instructions button brings them back.
function showGuidelinesOnce(store) {
  const key = `qbuild guidelines ${store.user.id} ${location.pathname}`;
  if (!store.description || localStorage.getItem(key) === store.description) return;
  if (globalThis.dataManager.mode !== "labelstream") return;
  localStorage.setItem(key, store.description);
  store.setFlags({ showingDescription: true });
}

function follow() {
  const store = globalThis.Htx;
  const host = document.querySelector(".qb-screen");
  const annotation = host && store?.task?.dataObj?.screen && store.annotationStore.selected;
  if (shown && (shown.host !== host || shown !== opened.get(annotation))) {
    shown.close();
    shown = null;
  }
  if (shown || !annotation || store.isLoading || !isLoaded(annotation)) return;
  if (!opened.has(annotation)) open(store, annotation).then(follow);
  shown = opened.get(annotation);
  if (!shown) return;
  shown.start(host);
  showGuidelinesOnce(store);
}

setInterval(follow, POLL_MILLISECONDS);
for (const type of ["keydown", "keyup"]) {
  addEventListener(type, (event) => shown?.onKey(event), { capture: true });
}
addEventListener("mouseup", (event) => shown?.onRelease(event), { capture: true });
addEventListener("paste", (event) => shown?.onPaste(event));
