// Destinations, and all that can be done to one. Its forms come from the server's own table of
// attributes.
import { action, ask, field, input, postConfirmed, select } from "./actions.js";
import { administered, get, live, may, mayBrowse, nothing, post, session } from "./api.js";
import { charts, priorityChart, rateTiles, ratesOf } from "./charts.js";
import { consumersOf } from "./connections.js";
import { html, show } from "./dom.js";
import { count, href, text } from "./format.js";
import { loginNeeded } from "./login.js";
import {
  QUEUE_COLUMNS,
  badge,
  card,
  filterBox,
  heading,
  hiddenTitle,
  link,
  listing,
  notice,
  pairs,
  tiles,
} from "./widgets.js";

const KINDS = ["queue", "topic-space", "alias", "foreign"];
const PERMANENT = ["Default.Topic.Space", "_SYSTEM.Exception.Destination"];
const FILE_OWNS =
  "The configuration file defines this destination, so the next start or " +
  "'config apply' undoes a change made here.";

const identityOf = ({ bus, name, foreign_bus }) => ({ bus, name, foreign_bus });
const filled = (values) =>
  Object.fromEntries(Object.entries(values).filter(([, value]) => value !== ""));
const marks = (row) => [row.paused && badge("paused"), row.orphaned && badge("orphaned")];
const fileOwns = (row) => row.origin === "file" && !row.orphaned;

// As the server reads it back: a list of names with commas, and any other structure as JSON.
const attributeText = (value) =>
  Array.isArray(value) && value.every((item) => typeof item === "string")
    ? value.map((item) => item.replaceAll(",", "\\,")).join(", ")
    : value == null
      ? ""
      : text(value);

async function attributeTable() {
  const { operations } = await get("");
  return operations.find(({ path }) => path.endsWith("/destination/create")).attributes;
}

function attributeFields(attributes, kind, values = {}) {
  return attributes
    .filter(({ kinds }) => kinds.includes(kind))
    .map((attribute) => {
      const { name, choices, required, help } = attribute,
        value = attributeText(values[name]);
      const unset = ["alias", "foreign"].includes(kind)
        ? "inherited"
        : (attribute.default ?? "not set");
      const placeholder = values[name]?.length === 0 ? "empty" : !required && unset;
      const control =
        choices.length > 0
          ? select(name, [["", `(${unset})`], ...choices], value)
          : input(name, { value, required, placeholder });
      return html("div", { "data-key": name }, field(name, control, help));
    });
}

async function create(bus) {
  const attributes = await attributeTable(),
    rest = html("div"),
    kind = select("kind", KINDS);
  kind.onchange = () =>
    show(
      rest,
      kind.value === "foreign" && field("Foreign bus", input("foreign_bus", { required: true })),
      attributeFields(attributes, kind.value),
    );
  kind.onchange();
  return ask(
    "Create a destination",
    "Create",
    [
      field("Name", input("name", { required: true })),
      field("Kind", kind),
      field("Bus", select("bus", administered(), bus)),
      rest,
    ],
    (values) => post("destination/create", filled(values)),
  );
}

// Sends only what was changed, so that another operator's change meanwhile is kept.
async function edit(row) {
  const fields = attributeFields(await attributeTable(), row.kind, row.attributes);
  return ask(
    `Edit ${row.name}`,
    "Save",
    [fileOwns(row) && notice("warn", FILE_OWNS), fields],
    (values) => {
      const changed = Object.entries(values).filter(
        ([name, value]) => value !== attributeText(row.attributes[name]),
      );
      const unset = changed.filter(([, value]) => value === "").map(([name]) => name);
      return post("destination/update", {
        ...identityOf(row),
        ...filled(Object.fromEntries(changed)),
        unset,
      });
    },
  );
}

// What an alias stands for on another process cannot be seen, and counts as a queue.
async function takesTopics({ bus, kind, target, target_bus }) {
  if (kind !== "alias") return kind === "topic-space";
  return get("destination/show", { bus: target_bus ?? bus, name: target }).then(
    takesTopics,
    () => false,
  );
}

async function sendTest(row) {
  const { bus, name, foreign_bus } = row;
  const escaped = (part, special) => part.replace(special, "\\$&");
  const address = (await takesTopics(row))
    ? `topic://test?topicSpace=${escaped(name, /[\\&]/g)}`
    : escaped(name, /[\\?]/g) + (foreign_bus ? `?busName=${escaped(foreign_bus, /[\\&]/g)}` : "");
  return ask(
    "Send a test message",
    "Send",
    [
      field(
        "Address",
        input("address", { value: address, required: true }),
        "Real consumers will get it",
      ),
      field("Text", html("textarea", { name: "body", rows: 4, autofocus: true }, "test")),
      field("Priority", input("priority", { type: "number", min: 0, max: 9 })),
      field("Message id", input("message_id")),
      field("Correlation id", input("correlation_id")),
      field(
        "Properties",
        html("textarea", { name: "property", rows: 2 }),
        "One a line: region=eu, count:int=5, urgent:bool=true",
      ),
    ],
    ({ body, property, ...values }) =>
      post("message/send", {
        ...filled(values),
        bus,
        body,
        property: property.split("\n").filter(Boolean),
      }),
  );
}

function administration(row) {
  const identity = identityOf(row),
    local = row.kind !== "foreign";
  const pause = row.paused
    ? action("Resume", () =>
        post("destination/update", { ...identity, unset: ["receive_allowed"] }),
      )
    : action("Pause", () => post("destination/update", { ...identity, receive_allowed: false }));
  pause.dataset.key = "switch";
  async function remove() {
    const result = await postConfirmed("destination/delete", identity, fileOwns(row) && FILE_OWNS);
    if (result) location.replace(href("destinations"));
    return result;
  }
  const defined = row.origin !== "temporary";
  return [
    defined && action("Edit", () => edit(row)),
    defined && local && pause,
    local &&
      row.kind !== "alias" &&
      action("Purge", () => postConfirmed("destination/purge", identity), "danger"),
    defined && !(local && PERMANENT.includes(row.name)) && action("Delete", remove, "danger"),
  ];
}

const browsable = (row) =>
  row.kind === "queue" && mayBrowse(row.bus, row.origin === "temporary" ? null : row.name);

export async function destinations(parameters) {
  const columns = [
    ["Name", (row) => [link(row.name, "destination", identityOf(row)), marks(row)]],
    ["Bus", "bus"],
    [
      "Kind",
      (row) => [
        row.kind,
        row.target && ` → ${row.target}`,
        row.foreign_bus && ` on ${row.foreign_bus}`,
      ],
    ],
    ...QUEUE_COLUMNS,
    ["Expired", "expired", count],
    ["Dead-lettered", "dead_lettered", count],
    [
      hiddenTitle("Actions"),
      (row) =>
        row.depth > 0 &&
        browsable(row) &&
        link("Browse", "messages", { bus: row.bus, queue: row.name }),
    ],
  ];
  return [
    heading(
      "Destinations",
      parameters.bus,
      filterBox("destinations", parameters),
      administered().length > 0 && action("Create", () => create(parameters.bus), "primary"),
    ),
    listing(
      columns,
      await live("destination/list", { bus: parameters.bus }),
      parameters.filter,
      nothing("destinations"),
      (row) => href("", identityOf(row)),
    ),
  ];
}

export async function destination(parameters, status) {
  const row = await live("destination/show", { ...identityOf(parameters), samples: true });
  const { bus, name, kind } = row,
    holdsMessages = "depth_by_priority" in row;
  const rates = ratesOf(href("", parameters), row, status.now);
  return [
    heading(
      name,
      [`${kind} on ${bus}`, marks(row)],
      browsable(row) && link("Browse messages", "messages", { bus, queue: name }),
      may("send", bus, name) && action("Send a test message", () => sendTest(row)),
      may("administer", bus) && administration(row),
    ),
    !session.name && loginNeeded("change this destination, or to see its consumers"),
    fileOwns(row) && may("administer", bus) && notice("plain", FILE_OWNS),
    kind !== "alias" &&
      tiles(
        ...QUEUE_COLUMNS.map(([title, key, format]) => [title, format(row[key])]),
        ...rateTiles(rates),
      ),
    holdsMessages && [
      charts(row, rates, status.now),
      may("administer", bus) && (await consumersOf(bus, name)),
    ],
    html(
      "div",
      { class: "columns", "data-key": "attributes" },
      card("Attributes in force", pairs({ ...row.attributes, ...row.in_force })),
      holdsMessages && card("Waiting, by priority", priorityChart(row.depth_by_priority)),
    ),
  ];
}
