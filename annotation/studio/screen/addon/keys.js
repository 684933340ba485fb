// One name for a key on every keyboard layout.
const BY_PLACE = { Slash: "/", Equal: "+", Minus: "-", Period: ".", Space: "Space" };

export const isLetter = (key) => /^[\p{L}\p{M}]$/u.test(key);

// A Latin letter, a digit or one of our signs is itself. Anything else goes by its place.
export function keyName({ key, code }) {
  if (/^[a-z\d/+.?-]$/i.test(key)) return key.toLowerCase();
  return BY_PLACE[code] ?? /^(?:Key|Digit|Numpad)(.)$/.exec(code)?.[1].toLowerCase() ?? key;
}
