// Keeps one annotation's work: in the browser at once, and on the server as soon as it answers.
//
// Label Studio's own regions are read once and never changed, since redrawing hundreds of them
// takes seconds. It gets our results in their place whenever it saves or submits.
import { ask, send } from "./requests.js";
import { editedAt, mentionsIn, resultsOf } from "./results.js";

const RETRY_MILLISECONDS = 2000;
// The screen opens without today's decisions if they take longer. `pull` keeps them all the same.
const DECISIONS_MILLISECONDS = 10_000;

export class Draft {
  onStatus = () => {};
  hasFailed = false;
  // The upload that is under way, if there is one.
  upload = null;

  constructor(store, annotation, task) {
    Object.assign(this, { store, annotation, task, taskId: store.task.id, pk: annotation.pk });
    this.key = `qbuild ${store.user.id} ${location.pathname} ${task.key} ${this.pk ?? "new"}`;
    this.results = this.uploaded = annotation.serialized;
    // A new annotation may open without the pre-links.
    if (!this.pk && !this.results.length) {
      this.results = this.uploaded = store.annotationStore.predictions[0]?.serialized ?? [];
    }
    Object.defineProperty(annotation, "serializeAnnotation", { value: () => this.results });
    this.restore();
  }

  get mentions() {
    return mentionsIn(this.results);
  }

  get isSaved() {
    return this.results === this.uploaded;
  }

  restore() {
    const copy = JSON.parse(localStorage.getItem(this.key));
    // If the server had this work and now has no draft, it was submitted or discarded.
    const isOver = copy?.wasUploaded && !this.annotation.draftId;
    if (copy && !isOver && editedAt(copy.results) > editedAt(this.results)) this.keep(copy.results);
    else localStorage.removeItem(this.key);
  }

  // Take in the decisions that were made since these results were sent or saved.
  async catchUp() {
    const { annotation, task, pk } = this;
    const opened = { key: task.key, results: this.results, annotation_id: pk ? Number(pk) : null };
    if (pk && this.isSaved && !annotation.draftId) {
      opened.saved_at = (await (await send("GET", `/api/annotations/${pk}/`)).json()).updated_at;
    }
    const today = await ask("labels", opened, DECISIONS_MILLISECONDS);
    if (!today) return;
    for (const card of today.cards) task.cards.set(card.title, card);
    if (this.uploaded === opened.results) this.uploaded = today.results;
    this.results = today.results;
    this.startUpload();
  }

  save(mentions) {
    const time = Math.max(Date.now(), editedAt(this.results) + 1);
    this.keep(resultsOf(mentions, this.task, time));
  }

  keep(results) {
    this.results = results;
    this.copyToBrowser();
    // Label Studio allows an update only once its history has a step.
    if (!this.annotation.history.canUndo) this.annotation.history.recordNow();
    this.startUpload();
  }

  copyToBrowser() {
    const copy = { results: this.results, wasUploaded: this.isSaved };
    try {
      localStorage.setItem(this.key, JSON.stringify(copy));
      this.isInBrowser = true;
    } catch {
      this.isInBrowser = false;
    }
  }

  // Uploads go one at a time, so that an older one never overtakes a newer.
  startUpload() {
    if (this.upload || this.isSaved || this.annotation.submissionStarted) return;
    this.annotation.setDraftSaving(true);
    this.upload = this.uploadOnce()
      .catch(() => false)
      .then((hasWorked) => {
        this.upload = null;
        this.hasFailed = !hasWorked;
        this.annotation.setDraftSaving(false);
        if (hasWorked) this.startUpload();
        else setTimeout(() => this.startUpload(), RETRY_MILLISECONDS);
        this.onStatus();
      });
  }

  async uploadOnce() {
    const { annotation, results } = this;
    const { draftId } = annotation;
    if (this.isShown) this.seconds = globalThis.dataManager.lsf.prepareData(annotation).lead_time;
    const content = { lead_time: this.seconds, result: results };
    const owner = `/api/tasks/${this.taskId}${this.pk ? `/annotations/${this.pk}` : ""}`;
    const reply = draftId
      ? await send("PATCH", `/api/drafts/${draftId}/`, content)
      : await send("POST", `${owner}/drafts`, content);
    if (reply.status === 404) annotation.setDraftId(0);
    if (!reply.ok) return false;
    const { id } = await reply.json();
    if (!draftId && annotation.submissionStarted) {
      // The Submit button was quicker, and did not know of this draft.
      await send("DELETE", `/api/drafts/${id}/`);
      return true;
    }
    annotation.setDraftId(id);
    annotation.setDraftSaved(new Date().toISOString());
    this.uploaded = results;
    this.copyToBrowser();
    return true;
  }

  get isShown() {
    return this.store.annotationStore.selected === this.annotation;
  }

  async submit() {
    const { annotation, store } = this;
    while (this.upload) await this.upload;
    if (!this.isShown || annotation.isReadOnly() || (!this.pk && annotation.submissionStarted))
      return;
    if (this.pk && !annotation.history.canUndo && !annotation.draftId) return;
    annotation.submissionInProgress();
    if (this.pk) store.updateAnnotation();
    else store.submitAnnotation();
  }

  // A submitted annotation has got its number.
  close() {
    if (this.annotation.pk !== this.pk) localStorage.removeItem(this.key);
  }
}
