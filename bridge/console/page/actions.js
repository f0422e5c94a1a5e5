// What the operator sets off: buttons, dialogs, and the notice of how it went. One action runs at a
// time, and each has a dialog of its own.
import { forget, post } from "./api.js";
import { html, show } from "./dom.js";
import { notice } from "./widgets.js";

let running = null; // The button.

export function announce(tone, message) {
  const dismiss = html("button", { class: "plain", onclick: () => announce() }, "Dismiss");
  show(
    document.getElementById("outcome"),
    message && notice(tone, html("span", {}, message), dismiss),
  );
}

export function reload() {
  forget();
  dispatchEvent(new Event("poll"));
}

// They are not `disabled`, which would drop the keyboard's focus.
export function markBusy() {
  for (const button of document.querySelectorAll("button.action")) {
    button.ariaDisabled = running || button.classList.contains("off") ? "true" : null;
    button.ariaBusy = button === running ? "true" : null;
  }
}

async function act(button, run) {
  if (running || button.classList.contains("off")) return;
  running = button;
  markBusy();
  announce();
  try {
    const result = await run();
    if (result?.note) announce("warn", `${result.summary}. Note: ${result.note}`);
    else if (result) announce("good", result.summary);
  } catch (error) {
    // Part of it may have been done, so this reloads too.
    announce(
      "bad",
      error.status ? error.message : `${error.message}. Check whether this took effect.`,
    );
  }
  running = null;
  markBusy();
  reload();
}

// `run` gives the operation's answer, or nothing if the operator gave up.
export const action = (label, run, style = "") =>
  html(
    "button",
    {
      class: `action ${style}`,
      "data-key": label,
      onclick: (event) => act(event.currentTarget, run),
    },
    label,
  );

// Gives what `submit` made of the form's values, or null. If `submit` fails, the dialog says why
// and stays; it also stays if `submit` gives null.
export function ask(title, verb, content, submit = () => true) {
  const error = html("p", { class: "error", role: "alert" });
  const go = html("button", { class: "primary" }, verb);
  const cancel = html("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  let result = null,
    submitted = null;
  async function send(values) {
    go.ariaBusy = "true";
    cancel.disabled = true;
    try {
      result = await submit(values);
      if (result !== null) dialog.close();
    } catch (failure) {
      error.textContent = failure.message;
      error.scrollIntoView({ block: "nearest" });
    }
    go.ariaBusy = null;
    cancel.disabled = false;
  }
  function onsubmit(event) {
    event.preventDefault();
    if (!go.ariaBusy) submitted = send(Object.fromEntries(new FormData(event.target)));
  }
  const dialog = html(
    "dialog",
    { "aria-label": title },
    html(
      "form",
      { onsubmit },
      html("h2", {}, title),
      content,
      error,
      html("footer", {}, cancel, go),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", async () => {
      dialog.remove();
      await submitted;
      resolve(result);
    }),
  );
}

export const field = (label, control, help) =>
  html("label", {}, label, control, help && html("small", { class: "muted" }, help));

export const input = (name, attributes = {}) => html("input", { name, ...attributes });

// A choice is a value, or [value, label].
export const select = (name, choices, chosen) =>
  html(
    "select",
    { name },
    choices.map((choice) => {
      const [value, label = value] = [choice].flat();
      return html("option", { value, selected: value === chosen }, label);
    }),
  );

// The question starts with its verb, which becomes the button.
export const confirm = (question, warning) =>
  ask("Are you sure?", question.match(/^\S+( back)?/)[0], [
    html("p", {}, question),
    warning && html("p", { class: "muted" }, warning),
  ]);

// Asks the server what a change would touch, then the operator.
export async function postConfirmed(path, parameters, warning) {
  const page = location.hash,
    preview = await post(path, parameters);
  if (!preview.confirm) return preview;
  if (page !== location.hash || !(await confirm(preview.confirm, warning))) return null;
  // "before" spares what arrived while they were thinking.
  return post(path, { ...parameters, before: preview.before, force: true });
}
