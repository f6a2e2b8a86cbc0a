// Lets an operator submit an input, and shows what the writer knows of keys, timers and panics.

import { byId, element, onSubmit, setText, syncList } from './dom.js';
import { bytes, count, moment, plural, toSecond } from './format.js';
import { openRecord } from './history.js';
import { reportConcerns } from './safety.js';
import { Sender } from './sender.js';

const maxPanics = 5;
const maxLabel = 40;

export function startInputs() {
  const field = byId('input-body');
  const open = byId('open-input');
  const sender = new Sender(byId('input-outcome'), {
    summarize: (request, { seq, events }) => ({ text: `${request.label} is input ${count(seq)}, and gave ${plural(events.length, 'event')}.` }),
    onAnswer({ body }, { seq }) {
      // An empty form cannot be sent a second time by mistake.
      if (field.value === body) field.value = '';
      open.hidden = false;
      open.onclick = () => openRecord('input', seq);
      setText(open, `Show input ${count(seq)}`);
    },
  });
  onSubmit(byId('submit-input'), async () => {
    const body = field.value;
    const base64 = byId('input-form').value === 'base64';
    if (base64 && !isBase64(body)) return sender.refuse('The input is not base64.');
    const label = `“${[...body.slice(0, 2 * maxLabel)].slice(0, maxLabel).join('')}${body.length > maxLabel ? '…' : ''}”`;
    await sender.send({ path: 'inputs', body, base64, label });
  });
}

function isBase64(text) {
  try {
    atob(text);
    return true;
  } catch {
    return false;
  }
}

export function showWriter({ status: { writer, panics = [] }, dir = '.' }) {
  setText(byId('keys'), `${count(writer.keys)} of at most ${count(writer.key_window)}, with ${plural(writer.repeats, 'repeat')} answered`);
  setText(byId('next-timer'), `${writer.next_timer ? moment(writer.next_timer) : 'None'}, and ${count(writer.timers_fired)} fired since the start`);
  setText(byId('panic-count'), panics.length === 0 ? 'None' : `${plural(panics.length, 'input')}. Delete a file to clear its entry.`);
  syncList(byId('panics'), panics.slice(0, maxPanics), {
    key: panic => panic.file,
    create: ({ file, time, reason }) => element('li', '',
      element('p', '', reason), element('p', 'quiet', `${moment(toSecond(time))}, saved as `, element('code', '', `${dir}/${file}`))),
  });
  const { behind = [] } = writer;
  reportConcerns('machine', [
    ...writer.rebuilding ? [{ level: 'warning', text: 'inputs wait while the machine is rebuilt' }] : [],
    ...behind.map(backlog => ({ level: 'warning', text: `inputs are slowed while ${workOf(backlog.of)} is ${bytes(backlog.bytes)} behind` })),
    ...panics.length > 0 ? [{ level: 'warning', text: `${plural(panics.length, 'input')} made the machine panic` }] : [],
  ]);
}

function workOf(name) {
  const [, kind, which] = /^([^:]*):?(.*)$/s.exec(name);
  if (kind === 'reader') return `the reader ${which}`;
  return which ? `the archiver of node ${which}` : 'the archiver';
}
