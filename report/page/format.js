// Quantities and names as people read them.

const sum = (items, of = (item) => item) => items.reduce((total, item) => total + of(item), 0);
const largest = (items, of = (item) => item) =>
  items.reduce((most, item) => Math.max(most, of(item)), 0);
const product = (sizes) => sizes.reduce((total, size) => total * size, 1);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** The items that share each key, in the order in which the keys first occur. */
function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function withUnit(value, base, units) {
  let unit = 0;
  for (; value >= base && unit < units.length - 1; ++unit) value /= base;
  const digits = value >= 100 ? Math.round(value) : Number(value.toPrecision(3));
  return `${digits} ${units[unit]}`.trim();
}

const formatBytes = (bytes) => withUnit(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
const formatCount = (count) => withUnit(count, 1000, ["", "k", "M", "G", "T", "P", "E"]);
const formatSeconds = (seconds) => withUnit(seconds * 1e9, 1000, ["ns", "\u00b5s", "ms", "s"]);
const formatWhole = (count) => count.toLocaleString("en-US");
const formatShare = (share) => `${Number((100 * share).toFixed(share < 0.1 ? 1 : 0))}%`;
const counted = (count, noun) => `${formatWhole(count)} ${noun}${count === 1 ? "" : "s"}`;
const dotted = (...parts) => parts.filter(Boolean).join(" \u00b7 ");
const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}\u2026` : text);

/** What the names of repeated layers have in common. */
const withoutNumbers = (name) => name.replace(/\d+/g, "#");

/** One name for several that differ only in their numbers: "blocks.{0-23}.mlp.0". */
function commonName(names) {
  const parts = names.map((name) => name.split(/(\d+)/));
  const merge = (part, i) => {
    const all = [...new Set(parts.map((other) => other[i]))].sort((a, b) => a - b);
    if (all.length === 1) return part;
    if (all.length > 2 && all.at(-1) - all[0] === all.length - 1)
      return `{${all[0]}\u2013${all.at(-1)}}`;
    return `{${all.length > 4 ? [all[0], all[1], "\u2026", all.at(-1)] : all}}`;
  };
  return parts[0].map(merge).join("");
}

/** The least of 1, 2 and 5 times a power of ten that reaches `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].find((factor) => factor * power >= least) * power;
}
