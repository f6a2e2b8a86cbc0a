// The history browser: one input with its events, and where each was read from. The form
// always names what is shown, or else what the error is about.

import { get } from './api.js';
import { onFork } from './connection.js';
import { byId, element, setText } from './dom.js';
import { asTime, count, moment, places } from './format.js';
import { showPast } from './past.js';
import { refreshNow } from './poll.js';

const by = byId('jump-by');
const field = byId('jump-to');
const card = byId('entry');
const list = byId('entry-events');

let describe;
// status is the journal's, as last seen.
let status;
// asked is the last look-up, as { kind, value }. It gains "entry" or "error" when it ends.
// One that the page makes by itself is "automatic", and leaves the user's typing alone.
let asked;
// steps is the last look-up and the presses of Previous and Next that wait for it.
let steps = Promise.resolve();
// jumps counts the look-ups that were no step. Each drops the steps that still wait.
let jumps = 0;
// edited says that the user has changed the field since it was last filled in.
let edited = false;

// startHistory takes the machine's way to put a record into words, if it has one.
export function startHistory(describeRecord) {
  describe = describeRecord;
  onFork(() => {
    asked = undefined;
    jumps++;
    show({});
  });
}

const firstInput = () => status?.pruned?.first_input ?? 1;

// followJournal opens the first input of a history that the page has not shown before. It
// also repeats a look-up that failed, once the cause may have passed.
export function followJournal(now) {
  const changed = part => JSON.stringify(part(now)) !== JSON.stringify(part(status ?? now));
  const error = asked?.error;
  const again = error?.temporary || (error?.status === 404 && changed(s => s.input.last_seq)) || (error?.status === 500 && changed(s => s.problems));
  status = now;
  if (!asked) jump({ kind: 'input', value: Math.min(now.input.last_seq, firstInput()), automatic: true });
  else if (again) jump({ kind: asked.kind, value: asked.value, automatic: true });
}

// openRecord shows an input or an event, and moves the focus and the view to it.
export async function openRecord(kind, seq) {
  await jump({ kind, value: seq });
  const target = asked?.entry ? card.querySelector('[aria-current]') ?? card.querySelector('.input') : byId('history-error');
  byId('history').scrollIntoView({ block: 'nearest' });
  target.focus();
}

function jump(request) {
  jumps++;
  return steps = load(request);
}

// step queues a look-up that depends on the one before, so that quick presses all count.
function step(choose) {
  const since = jumps;
  steps = steps.then(() => {
    const request = since === jumps && asked && choose(asked);
    return request && load(request);
  });
}

async function load(request) {
  asked = request;
  if (!request.automatic) {
    edited = false;
    card.ariaBusy = 'true';
  }
  fillForm(request);
  const outcome = await get('history', { [request.kind]: request.value }).then(entry => ({ entry }), error => ({ error }));
  if (request !== asked) return;
  Object.assign(request, outcome);
  // A page that was turned to is read from its top, whichever way it was turned.
  if (request.turned && request.entry) request.value = request.entry.events[0].record.seq;
  fillForm(request);
  show(request);
  // The status learns of damage from the read that meets it.
  if (request.error?.status === 500 && !request.automatic) refreshNow();
}

function fillForm(request) {
  if (edited) {
    // The user has only chosen another kind of jump since, which can name this record too.
    if (request.entry && field.value === '') fillField(valueIn(by.value, request));
    return;
  }
  by.value = request.form ?? request.kind;
  labelField();
  if (request.entry) fillField(valueIn(by.value, request));
  else if (by.value !== 'time') fillField(request.value);
}

// fillField selects a value that arrives under the user's hands, so that typing replaces it.
function fillField(value) {
  if (field.value === String(value)) return;
  field.value = value;
  if (document.activeElement === field) field.select();
}

// valueIn gives what the field must hold, for a kind of jump, to name what a look-up found.
function valueIn(form, { kind, value, entry }) {
  if (form === 'input') return entry.input.record.seq;
  if (form === 'event') return kind === 'event' ? value : entry.events[0]?.record.seq ?? '';
  return entry.input.record.time.replace('T', ' ').replace('Z', '');
}

function show({ kind, value, entry, error, turned }) {
  card.ariaBusy = null;
  card.hidden = !entry;
  setText(byId('history-error'), error?.message ?? '');
  byId('earlier').ariaDisabled = String(entry?.input.record.seq === 0);
  const wanted = event => kind === 'event' && event.record.seq === Number(value);
  byId('entry-input').replaceChildren(...entry ? [row('Input', entry.input)] : []);
  list.replaceChildren(...entry?.events.map(event => row('Event', event, wanted(event))) ?? []);
  showPast(entry);
  if (!entry) return;

  byId('no-events').hidden = entry.events.length > 0 || entry.input.record.seq === 0;
  byId('event-pages').hidden = !entry.previous && !entry.next;
  byId('earlier-events').ariaDisabled = String(!entry.previous);
  byId('more-events').ariaDisabled = String(!entry.next);
  const seqs = entry.events.map(event => count(event.record.seq));
  setText(byId('event-range'), `Events ${seqs[0]} to ${seqs.at(-1)}`);
  const current = list.querySelector('[aria-current]');
  list.scrollTop = current ? current.offsetTop - (list.clientHeight - current.offsetHeight) / 2 : 0;
  if (current && !turned && !asked.automatic) current.scrollIntoView({ block: 'nearest' });
}

function row(kind, { record, text, where, file }, wanted) {
  const words = describe?.(record);
  const item = element('li', kind.toLowerCase(),
    element('span', 'seq', `${kind} ${count(record.seq)}`),
    words ? element('span', 'what', element('strong', '', record.type ?? ''), ` ${words}`) : element('code', 'what', text),
    element('span', 'source', element('span', `swatch ${where}`), `read from ${places[where].source}`),
    element('span', 'when quiet', kind === 'Input' ? moment(record.time) : ''),
    element('code', 'file quiet', file));
  item.tabIndex = -1;
  if (wanted) item.ariaCurrent = 'true';
  return item;
}

function labelField() {
  const time = by.value === 'time';
  setText(byId('jump-label'), time ? 'Date and time' : 'Seq');
  byId('jump').classList.toggle('by-time', time);
  field.placeholder = time ? 'YYYY-MM-DD hh:mm:ss' : '';
  field.inputMode = time ? 'text' : 'numeric';
}

function submit() {
  const kind = by.value;
  const text = field.value = field.value.trim();
  if (!field.reportValidity()) return;
  if (kind === 'time') {
    // Inputs can share a time, so the time of the one that is shown stands for that one.
    const same = asked?.entry && text === valueIn('time', asked);
    jump(same ? { kind: 'input', value: asked.entry.input.record.seq, form: 'time' } : { kind, value: asTime(text) });
    return;
  }
  // A seq may be pasted as the page prints it.
  const value = text.replace(/,(?=\d{3})/g, '');
  const lowest = kind === 'event' ? 1 : 0;
  if (/^\d{1,19}$/.test(value) && Number(value) >= lowest) {
    jump({ kind, value });
  } else {
    jumps++;
    asked = { error: { message: `${by.selectedOptions[0].text} must be a whole number from ${lowest} up, and “${text}” is not.` } };
    show(asked);
  }
}

// neighbour goes on from an input that could not be read, and comes back from past the end.
function neighbour({ kind, value, entry, error }, direction) {
  if (error?.status === 404) return direction < 0 && status && { kind: 'input', value: status.input.last_seq };
  const seq = (entry?.input.record.seq ?? (kind === 'input' ? Number(value) : NaN)) + direction;
  // Only the setup is left before a pruned history.
  const kept = seq > 0 && seq < firstInput() ? (direction > 0 ? firstInput() : 0) : seq;
  return kept >= 0 && { kind: 'input', value: kept };
}

const turnPage = way => step(({ entry }) => entry?.[way] && { kind: 'event', value: entry[way], turned: true });

labelField();
field.addEventListener('input', () => {
  edited = true;
});
by.addEventListener('change', () => {
  labelField();
  field.value = asked?.entry ? valueIn(by.value, asked) : '';
  // A look-up that is under way, or is repeated, must not undo the choice.
  edited = !asked?.entry;
});
byId('jump').addEventListener('submit', event => {
  event.preventDefault();
  submit();
});
byId('earlier').addEventListener('click', () => step(last => neighbour(last, -1)));
byId('later').addEventListener('click', () => step(last => neighbour(last, 1)));
byId('earlier-events').addEventListener('click', () => turnPage('previous'));
byId('more-events').addEventListener('click', () => turnPage('next'));
