// One name for a key on every keyboard layout.
const BY_PLACE = { Slash: "/", NumpadDivide: "/", Equal: "+", NumpadAdd: "+" };

// A Latin letter is itself, wherever it lies. Other letters and signs go by their place.
export function keyName({ key, code }) {
  if (/^[a-z/+]$/i.test(key)) return key.toLowerCase();
  return BY_PLACE[code] ?? /^(?:Key|Digit|Numpad)(.)$/.exec(code)?.[1].toLowerCase() ?? key;
}
