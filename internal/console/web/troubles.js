// What is wrong with background work or with files, or that nothing is.

import { byId, element, setText, syncList } from './dom.js';
import { count, moment, plural } from './format.js';

const tasks = {
  archive: 'Archiving',
  snapshot: 'Taking a snapshot',
  upload: 'Uploading',
  tail: 'Sending new inputs to the bucket',
  manifest: 'Sending snapshots to the bucket',
  kafka: 'Publishing to Kafka',
};

export function showTroubles({ status, last_failure: last }) {
  const failures = status.failures ?? [];
  const name = failure => tasks[failure.task] ?? failure.task;
  const when = failure => moment(failure.time.replace(/\.\d+/, ''));
  const troubles = [
    ...failures.map(f => ({ kind: 'error', title: `${name(f)} failed${f.count > 1 ? ` ${count(f.count)} times` : ''}`, text: f.error, foot: when(f) })),
    ...firstOf(status.problems, 'error', 'damaged file'),
    ...firstOf(status.warnings, 'warning', 'bad snapshot or cursor file'),
  ];
  if (troubles.length === 0) troubles.push({ kind: 'fine', title: last ? 'No error now' : 'No errors' });
  if (last && !failures.some(f => f.task === last.task)) {
    troubles.push({ kind: 'past', title: `${name(last)} failed earlier`, text: last.error, foot: when(last) });
  }
  if (status.bucket) troubles.push({ kind: 'note', foot: describeBucket(status.bucket) });
  syncList(byId('troubles'), troubles, {
    key: (_, i) => i,
    create: () => element('li', '', element('strong'), element('p'), element('p', 'quiet')),
    update(item, { kind, title = '', text = '', foot = '' }) {
      item.className = kind;
      [title, text, foot].forEach((part, i) => setText(item.children[i], part));
    },
  });
}

function describeBucket({ inputs_behind: behind, pending, detached }) {
  if (detached) return 'This journal is detached: it reads old history from the bucket, and sends nothing there.';
  const waiting = pending.segments > 0 ? `, with ${plural(pending.segments, 'archive')} still to upload` : '';
  return `The bucket is ${plural(behind, 'input')} behind${waiting}.`;
}

function firstOf(problems, kind, noun) {
  if (!problems?.length) return [];
  const [{ file, error }] = problems;
  return [{ kind, title: problems.length > 1 ? `Several ${noun}s` : plural(1, noun), text: `${file}: ${error}`, foot: 'daybook verify lists them all.' }];
}
