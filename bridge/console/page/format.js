// Values as text, and the page's own addresses.

export const count = (value) => (value == null ? "–" : Math.round(value).toLocaleString("en"));

export const compact = (value) =>
  value.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });

export function duration(seconds) {
  if (seconds == null) return "–";
  const whole = Math.floor(seconds);
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  if (whole < 86400) return `${Math.floor(whole / 3600)}h ${Math.floor(whole / 60) % 60}m`;
  return `${Math.floor(whole / 86400)}d ${Math.floor(whole / 3600) % 24}h`;
}

export function size(bytes) {
  if (bytes == null) return "–";
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const text = (value) =>
  value == null ? "–" : typeof value === "object" ? JSON.stringify(value) : String(value);

export const query = (parameters) =>
  new URLSearchParams(
    Object.entries(parameters)
      .filter(([, value]) => value != null && value !== "")
      .map(([name, value]) => [name, text(value)]),
  ).toString();

export const href = (view, parameters = {}) => `#${view}?${query(parameters)}`.replace(/\?$/, "");
