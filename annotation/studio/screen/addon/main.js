// Watches Label Studio for a task of qbuild's, and shows our screen in place of the plain one.
import { Draft } from "./draft.js";
import { Review } from "./review.js";
import { Screen } from "./screen.js";
import { Task } from "./task.js";

const POLL_MILLISECONDS = 100;
// A reviewer can go back and forth between a task's annotations.
const opened = new WeakMap();
let shown = null;

function open(store, annotation) {
  const task = new Task(store.task.dataObj);
  const draft = new Draft(store, annotation, task);
  const review = new Review(task, draft.mentions);
  review.isLocked = () => annotation.isReadOnly();
  review.onEdit = () => draft.save(review.mentions);
  opened.set(annotation, new Screen(review, draft));
}

// Label Studio may fetch a submitted annotation's results only after it has selected it.
function isLoaded(annotation) {
  return !annotation.pk || annotation.areas.size > 0 || Array.isArray(annotation.versions.result);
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
  if (!opened.has(annotation)) open(store, annotation);
  shown = opened.get(annotation);
  shown.start(host);
}

setInterval(follow, POLL_MILLISECONDS);
for (const type of ["keydown", "keyup"]) {
  addEventListener(type, (event) => shown?.onKey(event), { capture: true });
}
addEventListener("paste", (event) => shown?.onPaste(event));
