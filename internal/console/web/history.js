// The history browser: one input with its events, and where each was read from.

import { get } from './api.js';
import { byId, element, setText } from './dom.js';
import { count, moment, places } from './format.js';

const by = byId('jump-by');
const field = byId('jump-to');
const list = byId('entry');

let describe;
export const describeWith = words => { describe = words; };

let journal;
let shown;
// requests counts them, so that a slow answer cannot replace a later one.
let requests = 0;
// unanswered is the last request, if it did not reach the server.
let unanswered;

// followJournal is called whenever the server has answered. It opens the first input of a
// journal that the page has not shown before, or tries once more what went unanswered.
export function followJournal(status) {
  if (status.journal !== journal) {
    journal = status.journal;
    shown = null;
    list.replaceChildren();
    byId('more-events').hidden = true;
    load('input', Math.min(status.input.last_seq, 1));
  } else if (unanswered) {
    load(unanswered.kind, unanswered.value, { again: true });
  }
}

// openRecord shows an input or an event, and brings it into view.
export async function openRecord(kind, seq) {
  by.value = kind;
  labelField();
  field.value = seq;
  await load(kind, seq);
  list.closest('.card').scrollIntoView({ block: 'nearest' });
}

async function load(kind, value, { again } = {}) {
  const request = ++requests;
  unanswered = null;
  list.ariaBusy = 'true';
  const [entry, error] = await get('history', { [kind]: value }).then(entry => [entry], error => [null, error]);
  if (request !== requests) return;
  list.ariaBusy = null;
  setText(byId('history-error'), error?.message ?? '');
  if (error?.unreachable && !again) unanswered = { kind, value };
  if (!entry) return;

  shown = entry;
  const asked = event => kind === 'event' && event.record.seq === Number(value);
  list.replaceChildren(row('Input', entry.input, false), ...entry.events.map(event => row('Event', event, asked(event))));
  byId('earlier').ariaDisabled = String(entry.input.record.seq === 0);
  if (!entry.next && document.activeElement === byId('more-events')) list.focus();
  byId('more-events').hidden = !entry.next;
}

function row(kind, { record, where, file }, asked) {
  const item = element('li', kind.toLowerCase(),
    element('span', 'seq', `${kind} ${count(record.seq)}`),
    element('span', 'what', element('strong', '', record.type), ' ', describe?.(record) ?? JSON.stringify(record)),
    element('span', 'source', element('span', `swatch ${where}`), `read from ${places[where].source}`),
    element('span', 'when quiet', kind === 'Input' ? moment(record.time) : ''),
    element('code', 'file quiet', file));
  if (asked) item.ariaCurrent = 'true';
  return item;
}

// asTime fills in what people leave out of RFC 3339. The server judges the rest.
function asTime(text) {
  const parts = /^(\d{4}-\d\d-\d\d)(?:[T ](\d?\d:\d\d)(:\d\d(?:\.\d+)?)?)? ?(?:Z|UTC|([+-]\d\d:\d\d))?$/i.exec(text);
  if (!parts) return text;
  const [, day, minute = '00:00', second = ':00', zone = 'Z'] = parts;
  return `${day}T${minute.padStart(5, '0')}${second}${zone}`;
}

function labelField() {
  const time = by.value === 'time';
  setText(byId('jump-label'), time ? 'Date and time' : 'Seq');
  field.placeholder = time ? 'YYYY-MM-DD hh:mm:ss' : '';
  field.inputMode = time ? 'text' : 'numeric';
}

function step(direction) {
  const seq = shown?.input.record.seq + direction;
  if (seq >= 0) load('input', seq);
}

labelField();
by.addEventListener('change', () => {
  labelField();
  field.value = by.value === 'time' && shown ? shown.input.record.time.slice(0, 19).replace('T', ' ') : '';
});
byId('jump').addEventListener('submit', event => {
  event.preventDefault();
  const text = field.value = field.value.trim();
  if (!field.reportValidity()) return;
  // A seq may be pasted as the page prints it.
  load(by.value, by.value === 'time' ? asTime(text) : text.replace(/,(?=\d{3})/g, ''));
});
byId('earlier').addEventListener('click', () => step(-1));
byId('later').addEventListener('click', () => step(1));
byId('more-events').addEventListener('click', () => load('event', shown.next));
