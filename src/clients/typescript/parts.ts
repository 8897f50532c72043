import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import process from "node:process";

function prefix(fallback = ""): string {
  const { CACHE_KEY_PREFIX: given = fallback } = process.env;
  return given;
}

/** How a part that is unset is spelled. It suits any type of part. */
const UNSET = "None";

function optional(value: unknown): unknown {
  return value === undefined || value === null || value === "" ? UNSET : value;
}

function isUnset(part: string): boolean {
  return part.toLowerCase() === UNSET.toLowerCase();
}

/** Spells a part as an event does. Errors leave the value out: it may be personal. */
function text(value: unknown): string {
  if (typeof value === "string") {
    if (value === "" || /\p{Surrogate}/u.test(value)) {
      throw new RangeError("a key part can't be empty, or hold half of a character");
    }
    return value;
  }
  if (typeof value === "bigint" || typeof value === "boolean" || Number.isSafeInteger(value)) {
    return String(value);
  }
  if (value === undefined || value === null) {
    throw new TypeError("only a part that the namespace calls optional can be left unset");
  }
  throw new TypeError(`this ${typeof value} has no one spelling in a key`);
}

function integer(part: string): string {
  if (!/^-?\d+$/.test(part) && !isUnset(part)) {
    throw new RangeError("this key part must be an int");
  }
  return part;
}

function uuid(part: string): string {
  if (!/^([\da-f]{32}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})$/i.test(part) && !isUnset(part)) {
    throw new RangeError("this key part must be a UUID");
  }
  return part;
}

function dashed(part: string): string {
  if (isUnset(part)) {
    return part;
  }
  const digits = uuid(part.trim()).toLowerCase();
  return digits.replace(/^(\w{8})(\w{4})(\w{4})(\w{4})(\w{12})$/, "$1-$2-$3-$4-$5");
}

/** Not what `String.prototype.trim` removes: evictd has Unicode's spaces and ASCII's separators. */
const SPACE = String.raw`[\p{White_Space}\x1c-\x1f]`;
const EDGES = new RegExp(`^${SPACE}+|(?<!${SPACE})${SPACE}+$`, "gu");

function trim(part: string): string {
  const trimmed = part.replace(EDGES, "");
  if (trimmed === "" && part !== "") {
    throw new RangeError("a key part can't be blank");
  }
  return trimmed;
}

/** Starts each run of cased letters with a capital. */
function title(part: string): string {
  // Lowering the text whole keeps the context that a final sigma needs.
  const lowered = part.toLowerCase();
  let [titled, start, followsCased] = ["", 0, false];
  for (const letter of part) {
    const end = start + letter.toLowerCase().length;
    titled += followsCased ? lowered.slice(start, end) : capital(letter);
    [start, followsCased] = [end, /\p{Cased}/u.test(letter)];
  }
  return titled;
}

/** Unicode's title case, which JavaScript lacks. It differs from upper case for a few letters. */
function capital(letter: string): string {
  const digraphs = "ǄǅǆǇǈǉǊǋǌǱǲǳ";
  const digraph = digraphs.indexOf(letter);
  if (digraph >= 0) {
    return digraphs.charAt(digraph - (digraph % 3) + 1);
  }
  if (/[\u10d0-\u10ff]/.test(letter)) {
    return letter; // Georgian
  }
  const iota = "\u0345";
  const decomposed = letter.normalize("NFD");
  if (letter !== iota && decomposed.endsWith(iota)) {
    const base = decomposed.slice(0, -1).toUpperCase().normalize();
    return base.length === 1 ? (base + iota).normalize() : base + iota;
  }
  return letter.toUpperCase().replace(/(?<=\p{Lu}).+/u, (rest) => rest.toLowerCase());
}

function digest(part: string, algorithm: string, digits: number): string {
  return createHash(algorithm).update(part).digest("hex").slice(0, digits);
}

/** Spells a date. An instant's is the one in `zone`, or else as written, which is UTC for a Date. */
function day(value: unknown, zone?: string): string {
  const written = value instanceof Date ? value.toISOString() : text(value);
  if (isUnset(written)) {
    return written;
  }
  const moment = /^[+-]?\d+$/.test(written) ? epoch(BigInt(written)) : written;
  const [, date = "", time = ""] = /^(\d{4}-\d\d-\d\d)(?:[Tt ](.*))?$/s.exec(moment) ?? [];
  // Date would take February 30 for a day in March.
  if (new Date(date).getUTCDate() !== Number(date.slice(8)) || date.startsWith("0000")) {
    throw new RangeError("this key part must be a date");
  }
  return zone === undefined || /^[\d:.,]*$/.test(time) ? date : dayIn(zone, date, time);
}

/** Reads days since 1970, or the one finer unit that lands in 1980 to 2200. */
function epoch(count: bigint): string {
  if (count < 100_000n) {
    return new Date(Number(count) * 86_400_000).toISOString().slice(0, 10);
  }
  const seconds = [1n, 1000n, 1000n ** 2n, 1000n ** 3n]
    .map((finer) => Number(count / finer))
    .find((each) => each >= 315_532_800 && each < 7_289_654_400);
  return seconds === undefined ? "" : new Date(seconds * 1000).toISOString();
}

/** Making one takes far longer than a cache hit. */
const calendars = new Map<string, Intl.DateTimeFormat>();

function dayIn(timeZone: string, date: string, time: string): string {
  const fields = /^(\d\d:\d\d(?::\d\d)?)(?:[.,]\d+)?(?:z|([+-]\d\d):?(\d\d)?)$/i.exec(time);
  const [, clock = "", hours = "+00", minutes = "00"] = fields ?? [];
  const layout = { timeZone, year: "numeric", month: "2-digit", day: "2-digit" } as const;
  const calendar = calendars.get(timeZone) ?? new Intl.DateTimeFormat("en-US", layout);
  calendars.set(timeZone, calendar);
  const local = calendar.formatToParts(new Date(`${date}T${clock}${hours}:${minutes}`));
  const field = (name: string): string => local.find(({ type }) => type === name)?.value ?? "";
  return `${field("year").padStart(4, "0")}-${field("month")}-${field("day")}`;
}

function items(values: unknown): unknown[] {
  return Array.isArray(values) || values instanceof Set ? Array.from<unknown>(values) : [values];
}

/** Joins numbers in order of value, and anything else in order of code point. */
function sorted(values: unknown[]): string {
  const areNumbers = values.every((each) => typeof each === "number" || typeof each === "bigint");
  const byValue = (a: string, b: string): number => Number(BigInt(a) - BigInt(b));
  const byText = (a: string, b: string): number => Buffer.from(a).compare(Buffer.from(b));
  const texts = values.map(text);
  return texts.sort(areNumbers ? byValue : byText).join(",");
}

function fits(key: string, layout: string): boolean {
  return new RegExp(`^(?:${layout})$`).test(key);
}

/** What the key functions spell their parts with. Services have no need of it. */
export const Parts = {
  prefix,
  optional,
  text,
  integer,
  uuid,
  dashed,
  trim,
  title,
  digest,
  day,
  items,
  sorted,
  fits,
};
