// A message's body as people read it. Only white space is changed: parsing and printing again would
// round numbers and reorder keys.

const INDENT = "  ";

function indentJson(source) {
  const tokens = source.match(/"(?:[^"\\]|\\.)*"|[{}[\],:]|[^\s{}[\],:"]+/g);
  let depth = 0;
  const lineBreak = () => `\n${INDENT.repeat(Math.min(depth, 40))}`;
  return tokens
    .map((token, index) => {
      if ("{[".includes(token))
        return "}]".includes(tokens[index + 1]) ? token : (depth++, token + lineBreak());
      if ("}]".includes(token))
        return "{[".includes(tokens[index - 1]) ? token : (depth--, lineBreak() + token);
      return token === "," ? token + lineBreak() : token === ":" ? ": " : token;
    })
    .join("");
}

// An element that holds only text stays on one line.
function indentXml(source) {
  const tokens = source.match(
    /<!--.*?-->|<!\[CDATA\[.*?]]>|<(?:[^<>"']|"[^"<]*"|'[^'<]*')*>|[^<]+|</gs,
  );
  const isText = (token) => !token.startsWith("<") || token.startsWith("<![CDATA[");
  let depth = 0,
    inline = true;
  return tokens
    .filter((token) => token.trim())
    .map((token, index) => {
      const closes = token.startsWith("</"),
        opens = /^<[^/!?]/.test(token) && !token.endsWith("/>");
      if (closes) depth = Math.max(0, depth - 1);
      const sameLine = index === 0 || (inline && (closes || isText(token)));
      const line = sameLine ? token : `\n${INDENT.repeat(Math.min(depth, 40))}${token}`;
      inline = opens || (inline && isText(token));
      if (opens) depth++;
      return line;
    })
    .join("");
}

// Null unless the text is JSON or XML.
export function formatted(source) {
  if (/^\s*<[\w?!][^>]*>/.test(source)) return indentXml(source);
  try {
    return JSON.parse(source) instanceof Object ? indentJson(source) : null;
  } catch {
    return null;
  }
}

export function bytesOf(hex) {
  const bytes = new Uint8Array(hex.length / 2);
  for (let i = 0; i < bytes.length; i++) bytes[i] = parseInt(hex.slice(2 * i, 2 * i + 2), 16);
  return bytes;
}

export const hexDump = (hex) =>
  (hex.match(/.{1,32}/g) ?? [])
    .map((line, index) =>
      [
        (index * 16).toString(16).padStart(8, "0"),
        line.match(/../g).join(" ").padEnd(47),
        String.fromCharCode(...bytesOf(line)).replace(/[^ -~]/g, "."),
      ].join("  "),
    )
    .join("\n");
