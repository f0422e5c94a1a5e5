// The message browser, with replay for dead letters. It holds still until told to reload.
import { get, postConfirmed } from "./api.js";
import { card, count, duration, html, pairs, size, table, text } from "./dom.js";
import { heading } from "./views.js";

const PAGE = 50;

function detailOf({ body, properties, application_properties, annotations, ...row }) {
  const section = (title, content) =>
    Object.keys(content ?? {}).length > 0 && [html("h3", {}, title), pairs(content)];
  const { id, priority, durable, failures, reason, failed_address } = row;
  return card(`Message ${id}`,
    pairs({ priority, durable, failures, reason, failed_address }),
    section("Properties", properties),
    section("Application properties", application_properties),
    section("Annotations", annotations),
    body && [
      html("h3", {}, `Body: ${size(body.size)}, as ${body.encoding}`,
        body.truncated && ", cut short"),
      html("pre", {}, text(body.content)),
    ]);
}

class Browser {
  rows = [];
  selector = "";
  list = html("div");
  detail = html("div", { id: "message" });
  outcome = html("p", { class: "notice good", role: "status", hidden: "" });

  constructor(target, act) {
    this.target = target;
    this.act = act;
  }

  button(label, action, attributes = {}) {
    return html("button", { onclick: () => this.act(action), ...attributes }, label);
  }

  async load(after) {
    const { target, selector } = this;
    const page = await get("message/list", { ...target, selector, limit: PAGE, after });
    this.rows = after ? [...this.rows, ...page] : page;
    this.draw(page.length === PAGE);
  }

  async show(id) {
    this.detail.replaceChildren(detailOf(await get("message/show", { ...this.target, id })));
    this.detail.scrollIntoView({ block: "nearest" });
  }

  async change(verb, which) {
    const result = await postConfirmed(`message/${verb}`, { ...this.target, ...which });
    if (result === null) return;
    this.outcome.textContent = result.summary;
    this.outcome.hidden = false;
    this.detail.replaceChildren();
    await this.load();
  }

  ticked() {
    const id = [...this.list.querySelectorAll("input:checked")].map((box) => box.value);
    if (id.length === 0) throw new Error("Tick at least one message first.");
    return { id };
  }

  draw(more) {
    const dead = this.rows.some((row) => row.failed_address);
    const columns = [
      ["", ({ id }) => html("input", { type: "checkbox", value: id, "aria-label": id })],
      ["Id", ({ id }) => this.button(id, () => this.show(id), { class: "plain" })],
      ["Priority", "priority", count], ["State", "state"], ["Age", "age_seconds", duration],
      ["Size", "size", size], ["Failures", "failures", count],
      ...(dead ? [["Failed at", "failed_address"], ["Reason", "reason"]]
        : [["Message id", "message_id"]]),
      ["Body", (row) => html("code", {}, text(row.preview))],
    ];
    const matching = this.selector ? { selector: this.selector } : {};
    this.list.replaceChildren(card(null,
      table(columns, this.rows, this.selector ? "No message matches." : "No messages."),
      this.rows.length > 0 && html("footer", {},
        more && this.button("Show more", () => this.load(this.rows.at(-1).cursor)),
        this.button("Delete ticked", () => this.change("delete", this.ticked())),
        dead && [
          this.button("Replay ticked", () => this.change("replay", this.ticked())),
          this.button(this.selector ? "Replay all matching" : "Replay all",
            () => this.change("replay", matching), { class: "primary" }),
        ])));
  }
}

export function messages(target, redraw, act) {
  const browser = new Browser(target, act);
  const selector = html("input", { type: "search", placeholder: "Selector: JMSPriority > 4" });
  const onsubmit = (event) => {
    event.preventDefault();
    browser.selector = selector.value.trim();
    act(() => browser.load());
  };
  const title = target.queue ??
    (target.link ? `Link to ${target.link}` : `Subscription ${target.subscription}`);
  const search = html("form", { onsubmit }, selector, html("button", {}, "Search"));
  act(() => browser.load());
  return {
    head: [heading(title, `messages on ${target.bus}`, search),
      browser.outcome, browser.list, browser.detail],
  };
}
