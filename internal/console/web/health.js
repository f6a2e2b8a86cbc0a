// Finds what a timeline says of the history's safety, and lists each trouble with its remedy.

import { byId, element, setContent, syncList } from './dom.js';
import { count, duration, moment, plural, toSecond } from './format.js';
import { reportConcerns, reportCopies } from './safety.js';
import { commandLine } from './shell.js';

const tasks = {
  archive: 'archiving',
  snapshot: 'taking a snapshot',
  upload: 'uploading',
  tail: 'sending new inputs to the bucket',
  'snapshot-archive': 'archiving a snapshot',
  manifest: 'sending snapshots to the bucket',
  prune: 'deleting pruned history',
  digest: 'hashing history for its digest',
  rekey: 'encrypting older objects to the present keys',
  kafka: 'publishing to Kafka',
};

// Of each kind of bad file, so many are named.
const maxFiles = 4;
// A bucket that is behind is a concern once it has taken nothing for so many milliseconds.
const bucketPatience = 15_000;

// bucketMoved is the bucket's last position, and when it was first seen there or up to date.
let bucketMoved;

export function showHealth(timeline) {
  const { status } = timeline;
  const troubles = [...damage(timeline), ...failures(status), ...slowBucket(status), ...badMarkers(timeline)];
  reportCopies('journal', copiesOf(status));
  reportConcerns('journal', troubles);
  syncList(byId('troubles'), troubles.filter(trouble => trouble.details), {
    key: (_, i) => i,
    create: () => element('li'),
    update: (item, trouble) => setContent(item, ...trouble.details),
  });
}

function copiesOf({ input, bucket, encryption, node }) {
  const disk = { text: input.last_seq > 0 ? `${node ? "This node's" : 'The'} disk has it up to input ${count(input.last_seq)}.` : 'It has no input yet.' };
  if (!bucket) return [disk, { text: node ? 'There is no bucket.' : 'There is no bucket, so only a backup would outlast this disk.' }];
  if (bucket.detached) return [disk, { text: 'The journal is detached from its bucket, and sends nothing there.' }];
  const behind = bucket.inputs_behind > 0 ? `, ${plural(bucket.inputs_behind, 'input')} behind` : '';
  const waiting = bucket.pending.segments > 0 ? `, with ${plural(bucket.pending.segments, 'archive')} still to upload` : '';
  return [disk, { text: `The bucket has it up to input ${count(bucket.input_seq)}${behind}${waiting}.${secrecy(encryption)}`, elsewhere: true }];
}

function secrecy(encryption) {
  if (!encryption) return '';
  const keys = plural(encryption.recipients.length, 'key');
  if (!encryption.rekeying) return ` It is encrypted to ${keys}.`;
  const left = encryption.objects_left > 0 ? `, with ${plural(encryption.objects_left, 'object')} to go` : '';
  return ` It is being encrypted to ${keys}${left}, so keep any old key.`;
}

const line = (...children) => element('p', '', ...children);

function nameFiles(problems) {
  const named = problems.slice(0, maxFiles).map(({ file, error }) => line(element('code', '', file), `: ${error}`));
  return problems.length > maxFiles ? [...named, line('There are more.')] : named;
}

function damage(timeline) {
  const { problems } = timeline.status;
  if (!problems) return [];
  const gap = [...timeline.input, ...timeline.events].some(span => span.where === 'missing');
  const files = problems.length === 1 ? 'a file is damaged' : 'several files are damaged';
  if (timeline.status.node) {
    const healing = line('A node replaces damaged and missing files with those of its peers. If this lasts, run ', commandLine(timeline, 'verify'), ' on each node.');
    return [{ level: 'warning', text: `on this node ${gap ? 'it has a gap' : files}`, details: [...nameFiles(problems), healing] }];
  }
  const remedy = line(
    gap ? 'If the missing files were only moved, put them back. Otherwise run ' : 'Run ', commandLine(timeline, 'verify'),
    ' to find all the damage. To repair it, stop the server and run ', commandLine(timeline, 'repair'), ', which shows its plan first.');
  return [{ level: 'danger', text: gap ? 'it has a gap' : files, details: [...nameFiles(problems), remedy] }];
}

function failures(status) {
  return (status.failures ?? []).map(({ task, error, time, count: times }) => {
    const name = tasks[task] ?? task;
    const title = `${name[0].toUpperCase()}${name.slice(1)} failed${times > 1 ? ` ${count(times)} times, last` : ''} at ${moment(toSecond(time))}`;
    return { level: 'warning', text: `${name} is failing`, details: [line(element('strong', '', title)), line(error)] };
  });
}

// slowBucket notices a bucket that hangs, which is no failure until a request times out.
function slowBucket({ bucket }) {
  if (!bucket || bucket.detached) return [];
  if (bucket.inputs_behind === 0 || bucket.input_seq !== bucketMoved?.seq) {
    bucketMoved = { seq: bucket.input_seq, at: performance.now() };
  }
  const waited = performance.now() - bucketMoved.at;
  return waited < bucketPatience ? [] : [{ level: 'warning', text: `the bucket has taken no input for ${duration(waited)}` }];
}

function badMarkers(timeline) {
  const { warnings } = timeline.status;
  if (!warnings) return [];
  const remedy = timeline.status.node
    ? line('No history is lost. A newer snapshot replaces a bad one, and a cursor can be set again through any node.')
    : line('No history is lost. To replace bad files, stop the server and run ', commandLine(timeline, 'repair'), '.');
  return [{ level: 'warning', text: 'a snapshot or cursor file is bad', details: [...nameFiles(warnings), remedy] }];
}
