// One message, whole.
import { action } from "./actions.js";
import { get, kept } from "./api.js";
import { bytesOf, formatted, hexDump } from "./body.js";
import { html } from "./dom.js";
import { duration, size, text } from "./format.js";
import { orRefusal } from "./login.js";
import { link, pairs } from "./widgets.js";

const PIECE = 4 << 20;

// As JSON, so that null, "null", 5, "5" and spaces at the ends all look different.
const exactly = (title, object) =>
  Object.keys(object).length > 0 && [
    html("h3", {}, title),
    pairs(
      Object.fromEntries(
        Object.entries(object).map(([name, value]) => [name, JSON.stringify(value)]),
      ),
    ),
  ];

// In pieces, so that the server never holds a large answer.
async function download(which, total) {
  const pieces = [];
  for (let offset = 0; offset < total; offset += PIECE) {
    const { body } = await get("message/show", { ...which, hex: true, offset, max_bytes: PIECE });
    pieces.push(new Blob([bytesOf(body.content)]));
  }
  const url = URL.createObjectURL(new Blob(pieces, { type: "application/octet-stream" }));
  html("a", { href: url, download: `message-${which.id}.bin` }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

async function bodyOf({ body }, which, parameters) {
  const plain =
    body.encoding === "hex"
      ? null
      : body.encoding === "text"
        ? body.content
        : JSON.stringify(body.content);
  const forms = new Map(
    [
      ["formatted", plain === null ? null : formatted(plain)],
      ["text", plain],
    ].filter(([, content]) => content !== null),
  ).set("hex", null);
  const form = forms.has(parameters.as) ? parameters.as : [...forms.keys()][0];
  const shown = form === "hex" ? (await kept("message/show", { ...which, hex: true })).body : body;
  return [
    html(
      "div",
      { class: "heading" },
      html("h3", {}, "Body"),
      html(
        "span",
        { class: "muted" },
        size(body.size),
        shown.truncated && ", of which the start is shown",
      ),
      [...forms.keys()].map((as) =>
        link(
          as,
          "messages",
          { ...parameters, as },
          { "aria-current": as === form && "true", "data-key": as },
        ),
      ),
      action("Download", () => download(which, body.size)),
    ),
    html(
      "pre",
      { class: form, tabindex: 0 },
      form === "hex" ? hexDump(shown.content) : forms.get(form),
    ),
  ];
}

async function contentOf(target, parameters) {
  const which = { ...target, id: parameters.open },
    row = await kept("message/show", which);
  return [
    pairs({
      "waits on": row.queue,
      "goes to": row.destination,
      topic: row.topic,
      state: row.state,
      age: duration(row.age_seconds),
      priority: row.priority,
      durable: row.durable,
      expires: row.expires ?? "never",
      "delayed until": row.deliver_at,
      "delivery count": row.delivery_count + row.failures,
      "came through": row.via?.trim().replaceAll("\n", ", "),
      "failed at": row.failed_address,
      reason: row.reason,
    }),
    row.message_id != null &&
      html(
        "p",
        {},
        link("Find it elsewhere, and its history", "search", { q: text(row.message_id) }),
      ),
    exactly("Properties", row.properties),
    exactly("Application properties", row.application_properties),
    exactly("Annotations", row.annotations),
    exactly("Footer", row.footer),
    await bodyOf(row, which, parameters),
  ];
}

export const openMessage = async (target, parameters) =>
  html(
    "section",
    { class: "card", id: "message" },
    html(
      "div",
      { class: "heading" },
      html("h2", { tabindex: -1 }, `Message ${parameters.open}`),
      html("span", { class: "muted" }),
      link("Close", "messages", { ...parameters, open: null, as: null }),
    ),
    await orRefusal(() => contentOf(target, parameters)),
  );
