// The form in which a reviewer names an entity that the knowledge base lacks.
import { element } from "./elements.js";
import { ask } from "./requests.js";

export class NamingForm {
  // `onCreated` gets the new entity's card, and the mention for which it was named.
  constructor(task, onCreated) {
    Object.assign(this, { task, onCreated });
    this.title = element("input", { required: true, dir: "auto" });
    this.description = element("input", { dir: "auto" });
    this.problem = element("p", { className: "qb-problem", role: "alert" });
    this.button = element("button", {}, "Add to the knowledge base");
    this.node = element(
      "form",
      { className: "qb-naming", hidden: true, onsubmit: (event) => this.onSubmit(event) },
      element("label", {}, "Title of the new entity", this.title),
      element("label", {}, "What it is, for the next reviewer", this.description),
      this.problem,
      this.button,
      element("button", { type: "button", onclick: () => this.close() }, "Cancel"),
    );
  }

  open(mention, title) {
    this.mention = mention;
    this.title.value = title || this.task.words(mention);
    this.description.value = this.problem.textContent = "";
    this.node.hidden = false;
    this.title.focus();
  }

  get isOpen() {
    return !this.node.hidden;
  }

  close() {
    if (this.node.contains(document.activeElement)) document.activeElement.blur();
    this.node.hidden = true;
  }

  async onSubmit(event) {
    event.preventDefault();
    if (this.button.disabled) return;
    const { mention } = this;
    const named = { title: this.title.value, description: this.description.value };
    this.button.disabled = true;
    try {
      const card = await ask("create", { name: this.task.words(mention), ...named });
      this.close();
      this.onCreated(card, mention);
    } catch (error) {
      this.problem.textContent = error.message;
    }
    this.button.disabled = false;
  }
}
