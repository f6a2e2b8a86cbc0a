// Numbers, times and places as people read them.

const whole = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat('en-US', { notation: 'compact', maximumSignificantDigits: 2 });

export const briefly = n => compact.format(n);

export const count = n => whole.format(n);

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  let unit = 0;
  for (; n >= 1024 && unit < units.length - 1; unit++) n /= 1024;
  return `${rough.format(n)}\u00a0${units[unit]}`;
}

export function duration(milliseconds) {
  const seconds = milliseconds / 1000;
  if (seconds < 120) return plural(Math.round(seconds), 'second');
  if (seconds < 2 * 3600) return plural(Math.round(seconds / 60), 'minute');
  if (seconds < 2 * 86400) return plural(Math.round(seconds / 3600), 'hour');
  return plural(Math.round(seconds / 86400), 'day');
}

// The server's times are UTC to the nanosecond, which a Date would round.
export const clock = time => time.slice(11, 19);
export const moment = time => time.replace('T', ' ').replace('Z', ' UTC');
export const toSecond = time => time.replace(/\.\d+/, '');

// asTime fills in what people leave out of RFC 3339. The server judges the rest.
export function asTime(text) {
  const parts = /^(\d{4}-\d\d-\d\d)(?:[T ](\d?\d:\d\d)(:\d\d(?:\.\d+)?)?)? ?(?:Z|UTC|([+-]\d\d:\d\d))?$/i.exec(text);
  if (!parts) return text;
  const [, day, minute = '00:00', second = ':00', zone = 'Z'] = parts;
  return `${day}T${minute.padStart(5, '0')}${second}${zone}`;
}

// sentence capitalises only a plain first word, since a path must stay as it is.
export const sentence = text => text.replace(/^[a-z](?=[a-z']*[ ,])/, letter => letter.toUpperCase()) + (text.endsWith('.') ? '' : '.');

// places are where a segment can live, in the order that they lie on a strip.
export const places = {
  remote: { name: 'Remote', source: 'the bucket' },
  archive: { name: 'Archived', source: 'the archive' },
  live: { name: 'Live', source: 'a live segment' },
};
